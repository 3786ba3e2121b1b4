# The schema again, with objects that can be changed, in a namespace apart from the library's.
forged_schema = custom_target('forged.fbs',
  input: '../../format/spmap.fbs',
  output: 'forged.fbs',
  command: [find_program('sed'), 's/^namespace .*/namespace spmap.test.forged;/', '@INPUT@'],
  capture: true,
)
forged_header = custom_target('forged_generated.h',
  input: forged_schema,
  output: 'forged_generated.h',
  command: [find_program('flatc'), '--cpp', '--gen-object-api', '-o', '@OUTDIR@', '@INPUT@'],
)
forged_dep = declare_dependency(
  sources: forged_header,
  dependencies: flatbuffers_dep.partial_dependency(compile_args: true, includes: true),
)

forgery_dep = declare_dependency(
  link_with: static_library('forgery', 'forgery.cpp',
    dependencies: [test_dep, forged_dep, xxhash_dep],
    override_options: test_options,
  ),
  dependencies: forged_dep,
)

test('layout',
  executable('layout_test',
    'column_data_test.cpp',
    'header_test.cpp',
    'manifest_test.cpp',
    'side_files_test.cpp',
    'wrong_structure_test.cpp',
    dependencies: [test_dep, forgery_dep],
    override_options: test_options,
  ),
  protocol: 'gtest',
  timeout: 300,
)
