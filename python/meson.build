if get_option('python') == ''
  subdir_done()
endif

py = import('python').find_installation(get_option('python'), modules: ['nanobind', 'numpy'])
folders = run_command(py, '-c',
  'import nanobind, numpy; print(nanobind.__path__[0]); print(numpy.get_include())',
  check: true,
).stdout().strip().split('\n')

binding_dep = declare_dependency(
  compile_args: [
    # As flags: Meson refuses absolute include directories in the source tree, where an
    # environment may lie.
    '-isystem' + folders[0] / 'include',
    '-isystem' + folders[1],
    # One binary serves Python 3.11 and later. nanobind's own code cannot keep to the stable ABI
    # of 3.11, so it comes from the package nanobind-backend, which is built for each version.
    '-DPy_LIMITED_API=0x030B0000',
    '-DNB_BACKEND_MODULE=nanobind_backend',
    '-DNB_BACKEND_PYPI=nanobind_backend',
    # Keeps our types and our translation of exceptions apart from other users of that backend.
    '-DNB_DOMAIN=spmap',
    '-fno-strict-aliasing',
  ],
  dependencies: py.dependency(),
)

binding_sources = files(
  'binding/batches.cpp',
  'binding/convert.cpp',
  'binding/dataset.cpp',
  'binding/downloads.cpp',
  'binding/exporters.cpp',
  'binding/gil.cpp',
  'binding/importers.cpp',
  'binding/input.cpp',
  'binding/loader.cpp',
  'binding/math.cpp',
  'binding/module.cpp',
  'binding/numpy_array.cpp',
  'binding/rows.cpp',
  'binding/store.cpp',
  'binding/store_writing.cpp',
  'binding/tensorflow/kernel.cpp',
  'binding/tensorflow/ops.cpp',
  'binding/tensorflow/passes.cpp',
  'binding/update.cpp',
  'binding/writer.cpp',
)

# py.extension_module() gives this name only since Meson 1.3.
extension = shared_module('_core', binding_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  # Linked statically in every build, so that the tests run the module as the wheel has it.
  dependencies: [binding_dep, dependency('dl'), spmap_cli_dep, spmap_whole_dep],
  cpp_args: '-DSPMAP_VERSION="@0@"'.format(meson.project_version()),
  # Keeps the statically linked libraries' symbols from meeting those of other extensions.
  link_args: cpp.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  gnu_symbol_visibility: 'hidden',
  # Code that only passes calls on gains nothing from -O3.
  override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  install: true,
  install_dir: py.get_install_dir(pure: false) / 'spmap',
  install_tag: 'python-runtime',
)

install_subdir('spmap',
  install_dir: py.get_install_dir(pure: false),
  install_tag: 'python-runtime',
)

# Makes the package importable without installing it: PYTHONPATH=build/python.
linked_package = custom_target('link-package',
  command: [py, files('link_package.py'), meson.current_source_dir() / 'spmap', extension, '@OUTPUT@'],
  output: 'spmap',
  build_always_stale: true,
  build_by_default: true,
)
alias_target('python-package', linked_package)
