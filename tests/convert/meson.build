if not get_option('convert')
  subdir_done()
endif

convert_test = executable('convert_test',
  'columns_test.cpp',
  'coordinates_test.cpp',
  'corpus_test.cpp',
  'driver_test.cpp',
  'input_test.cpp',
  'join_test.cpp',
  'keep_test.cpp',
  'libsvm_test.cpp',
  'lines_test.cpp',
  'matrix_market_test.cpp',
  'numbers_test.cpp',
  'spmap_input_test.cpp',
  'support.cpp',
  'table_test.cpp',
  'threads_test.cpp',
  'triplets_test.cpp',
  dependencies: [test_dep, json_dep],
  override_options: test_options,
)

test('convert', convert_test, args: '--gtest_filter=-ParallelText.*', protocol: 'gtest', timeout: 600)
test('convert_threads', convert_test,
  args: '--gtest_filter=ParallelText.*',
  protocol: 'gtest',
  suite: 'threads',
  timeout: 300,
)

foreach folder : ['binary', 'export']
  if import('fs').exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
