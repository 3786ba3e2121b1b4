view_test = executable('view_test', 'steps_test.cpp',
  dependencies: [test_dep, highway_dep],
  override_options: test_options,
)
test('view', view_test, protocol: 'gtest', suite: 'threads', timeout: 300)
