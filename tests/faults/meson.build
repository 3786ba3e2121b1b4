faults_test = executable('faults_test',
  'damage_test.cpp',
  'failed_call_test.cpp',
  'power_cut_test.cpp',
  'simulated_disk.cpp',
  'write_fault.cpp',
  dependencies: [test_dep],
  override_options: test_options,
)
# It starts first, being by far the longest under a sanitizer.
test('faults', faults_test, priority: 1, protocol: 'gtest', timeout: 900)
