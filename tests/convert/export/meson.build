test('convert_export',
  executable('convert_export_test', 'round_trip_test.cpp',
    dependencies: [test_dep],
    override_options: test_options,
  ),
  protocol: 'gtest',
  timeout: 300,
)
