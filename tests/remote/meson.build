remote_test = executable('remote_test',
  'cache_test.cpp',
  'faults_test.cpp',
  'reading_test.cpp',
  dependencies: test_dep,
  override_options: test_options,
)

threaded = '*.Threads*:*.ALoaderLoses*:*.AReaderThat*:*.ShardsAre*'
test('remote', remote_test, args: '--gtest_filter=-' + threaded, protocol: 'gtest', timeout: 900)
test('remote_threads', remote_test,
  args: '--gtest_filter=' + threaded,
  protocol: 'gtest',
  suite: 'threads',
  timeout: 300,
)
