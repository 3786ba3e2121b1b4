math_test = executable('math_test', 'math_test.cpp', dependencies: test_dep, override_options: test_options)

test('math', math_test, protocol: 'gtest', suite: 'threads', timeout: 600)
