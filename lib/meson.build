threads_dep = dependency('threads')
fmt_dep = dependency('fmt')
if fmt_dep.version().version_compare('>=11')
  # Keeps fmt::format in fmt/core.h, which older versions compile much faster than fmt/format.h.
  fmt_dep = declare_dependency(dependencies: fmt_dep, compile_args: '-DFMT_DEPRECATED_HEAVY_CORE')
endif
json_dep = dependency('nlohmann_json')
highway_dep = dependency('libhwy', version: '>=1.0.3', include_type: 'system')
uring_dep = dependency('liburing', version: '>=2.1')
# xxHash is inlined, so only its header is needed.
xxhash_dep = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)
# Not as 'system': a static library's .pc file would then pass on -isystem/usr/include, which breaks GCC.
boost_dep = dependency('boost', required: false)
# Newer Meson finds no Boost that has only headers, which is all that the core needs.
cpp.has_header('boost/interprocess/mapped_region.hpp', dependencies: boost_dep, required: true)
cpp.has_header('utf8cpp/utf8.h', required: true)
cpp.has_header('tsl/robin_map.h', required: true)

# For the project's own code, which may include the headers in lib/. It links no spmap library.
spmap_headers_dep = declare_dependency(
  include_directories: [public_include, include_directories('.')],
  dependencies: [threads_dep, fmt_dep],
)
core_deps = [spmap_headers_dep, json_dep, highway_dep, xxhash_dep, boost_dep, uring_dep]

# Each folder is an archive, and so one unit to compile. It adds its sources to these.
core_parts = {}
simd_sources = []
foreach folder : ['core', 'io', 'codec', 'layout', 'remote', 'write', 'read', 'steps', 'dataset', 'view', 'loader', 'math']
  subdir(folder)
endforeach

core_archives = []
foreach name, sources : core_parts
  core_archives += static_library('spmap_' + name, sources,
    cpp_args: '-DSPMAP_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [core_deps, metadata_dep],
    kwargs: archive_settings,
  )
endforeach
# Highway includes each of these once more for each instruction set, so it must stand alone.
core_archives += static_library('spmap_simd', simd_sources,
  dependencies: core_deps,
  override_options: 'unity=off',
  kwargs: archive_settings,
)
if host_machine.cpu_family() == 'x86_64'
  foreach name, flag : {'hash_avx2': '-mavx2', 'hash_avx512': '-mavx512f'}
    core_archives += static_library(name, 'layout/hash_kernel.cpp',
      # GCC 12 warns about its own AVX-512 header.
      cpp_args: [flag, '-DSPMAP_HASH_KERNEL=' + name, '-Wno-uninitialized'] +
        cpp.get_supported_arguments('-Wno-maybe-uninitialized'),
      dependencies: xxhash_dep,
      kwargs: archive_settings,
    )
  endforeach
endif

spmap_lib = library('spmap',
  link_whole: core_archives,
  dependencies: core_deps,
  install: true,
  kwargs: library_settings,
)

spmap_dep = declare_dependency(
  link_with: spmap_lib,
  include_directories: public_include,
  dependencies: threads_dep,
)
meson.override_dependency('spmap', spmap_dep)
