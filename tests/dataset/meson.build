dataset_test = executable('dataset_test',
  'append_test.cpp',
  'column_data_test.cpp',
  'custody_test.cpp',
  'job_test.cpp',
  'scan_test.cpp',
  'shards_test.cpp',
  'update_test.cpp',
  'views_test.cpp',
  dependencies: test_dep,
  override_options: test_options,
)

threaded = 'Append.Threads*:UpdateDirectory.Threads*:Scan.*/packed_*'
test('dataset', dataset_test, args: '--gtest_filter=-' + threaded, protocol: 'gtest', timeout: 1800)
test('dataset_threads', dataset_test,
  args: '--gtest_filter=' + threaded,
  protocol: 'gtest',
  suite: 'threads',
  timeout: 300,
)
