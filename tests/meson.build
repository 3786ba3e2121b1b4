gtest_dep = dependency('gtest', main: true, required: get_option('tests'))
gmock_dep = dependency('gmock', required: get_option('tests'))
rapidcheck_dep = cpp.find_library('rapidcheck',
  has_headers: 'rapidcheck.h',
  required: get_option('tests'),
)
if not gtest_dep.found() or not gmock_dep.found() or not rapidcheck_dep.found()
  subdir_done()
endif

# Tests spend their time in the library, so optimising them would only slow the build.
test_options = ['optimization=0']
# Compilers do not agree on how to tell that a sanitizer is on.
sanitizer_flags = []
foreach sanitizer : ['address', 'thread']
  if get_option('b_sanitize').contains(sanitizer)
    sanitizer_flags += '-DSPMAP_SANITIZE_' + sanitizer.to_upper()
  endif
endforeach
test_support_lib = static_library('test_support',
  files(
    'support/errors.cpp',
    'support/files.cpp',
    'support/intercepted_calls.cpp',
    'support/process.cpp',
    'support/random.cpp',
    'support/reference.cpp',
  ),
  cpp_args: ['-DSPMAP_SOURCE_DIR="@0@"'.format(meson.project_source_root()), sanitizer_flags],
  dependencies: [spmap_whole_dep, gtest_dep],
  override_options: test_options,
)
test_dep = declare_dependency(
  compile_args: sanitizer_flags,
  link_with: test_support_lib,
  include_directories: include_directories('.'),
  dependencies: [spmap_whole_dep, gtest_dep, gmock_dep],
)

subdir('core')
subdir('io')
subdir('layout')
subdir('codec')
subdir('write')
subdir('read')
subdir('dataset')
subdir('view')
subdir('loader')
subdir('remote')
subdir('math')
subdir('convert')
subdir('tools')
subdir('examples')
subdir('faults')
subdir('golden')
subdir('fuzz')

if get_option('python') != ''
  subdir('python')
endif
