project('spmap', 'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=0.63',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'b_ndebug=if-release',
    'warning_level=2',
    # Most of a source's time goes into headers, so each target is compiled as one unit.
    'unity=on',
    'unity_size=100',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(cpp.get_supported_arguments('-fno-semantic-interposition'), language: 'cpp')
# A fused multiply-add, which compilers use unasked on Arm, would make the encoder's bytes and the
# sums of lib/math depend on the CPU.
add_project_arguments('-ffp-contract=off', language: 'cpp')
if cpp.get_id() == 'gcc' and cpp.version().version_compare('<13')
  # GCC 12 sees overlapping copies in ordinary sums of strings.
  add_project_arguments('-Wno-restrict', language: 'cpp')
endif

public_include = include_directories('include')

# For the archives of which the libraries are made.
archive_settings = {'pic': true, 'gnu_symbol_visibility': 'inlineshidden'}

# For both installed libraries. The soversion rises when a program must be built again.
library_settings = {
  'version': meson.project_version(),
  'soversion': '1',
  'install_rpath': '$ORIGIN',
  # With nodelete, dlclose() cannot unmap the code that the pool's idle threads wait in.
  'link_args': ['-Wl,--version-script=' + meson.current_source_dir() / 'lib/exports.map', '-Wl,-z,nodelete'],
  'link_depends': files('lib/exports.map'),
}

subdir('format')
subdir('lib')
if get_option('convert')
  subdir('lib/convert')
endif
subdir('packaging')

if meson.is_subproject() or not get_option('convert')
  subdir_done()
endif

subdir('tools')
subdir('python')
subdir('examples')
subdir('bench')
subdir('tests')
