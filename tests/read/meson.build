read_test = executable('read_test',
  'concurrency_test.cpp',
  'direct_test.cpp',
  'first_touch_test.cpp',
  'gather_test.cpp',
  'open_test.cpp',
  'pread_test.cpp',
  'property_test.cpp',
  'restore_test.cpp',
  'round_trip_test.cpp',
  'spans_test.cpp',
  dependencies: [test_dep, rapidcheck_dep],
  override_options: test_options,
)

threaded = 'SharedReader.Threads*:FirstTouch.Cold*:Direct.Threads*:RoundTrip.ALargeField*/packed_mmap'
test('read', read_test, args: '--gtest_filter=-' + threaded, protocol: 'gtest', timeout: 1800)
test('read_threads', read_test,
  args: '--gtest_filter=' + threaded,
  protocol: 'gtest',
  suite: 'threads',
  timeout: 300,
)
