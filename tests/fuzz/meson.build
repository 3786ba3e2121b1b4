fuzz_targets_lib = static_library('fuzz_targets',
  'import_target.cpp',
  'reader_targets.cpp',
  'targets.cpp',
  files('../codec/harness.cpp', '../codec/reference_decoder.cpp'),
  dependencies: [test_dep, forgery_dep, highway_dep],
  override_options: test_options,
)

test('fuzz_replay',
  executable('replay_test', 'replay_test.cpp',
    link_with: fuzz_targets_lib,
    dependencies: test_dep,
    override_options: test_options,
  ),
  protocol: 'gtest',
  timeout: 300,
)

# run.py sets up the build in which this is of use.
if cpp.get_id() == 'clang'
  executable('fuzzer', 'fuzzer.cpp',
    link_with: fuzz_targets_lib,
    link_args: '-fsanitize=fuzzer',
    dependencies: test_dep,
    build_by_default: false,
  )
endif
