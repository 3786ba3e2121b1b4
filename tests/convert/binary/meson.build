test('convert_binary',
  executable('convert_binary_test', 'damage_test.cpp',
    dependencies: [test_dep],
    override_options: test_options,
  ),
  protocol: 'gtest',
  timeout: 300,
)
