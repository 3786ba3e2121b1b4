private_include = include_directories('.')
threads_dep = dependency('threads')
fmt_dep = dependency('fmt')
if fmt_dep.version().version_compare('>=11')
  # Keeps fmt::format in fmt/core.h, which older versions compile much faster than fmt/format.h.
  fmt_dep = declare_dependency(dependencies: fmt_dep, compile_args: '-DFMT_DEPRECATED_HEAVY_CORE')
endif
json_dep = dependency('nlohmann_json')

subdir('codec')
subdir('loader')

spmap_sources = files(
  'core/array.cpp',
  'core/buffer_pool.cpp',
  'core/canonical.cpp',
  'core/cast.cpp',
  'core/dtype.cpp',
  'core/fail.cpp',
  'core/from_csr.cpp',
  'core/half.cpp',
  'core/parallel.cpp',
  'core/progress.cpp',
  'core/schema.cpp',
  'core/shape.cpp',
  'core/structure.cpp',
  'core/tensor.cpp',
  'core/to_csr.cpp',
  'core/to_format.cpp',
  'core/version.cpp',
  'io/directory_lock.cpp',
  'io/file.cpp',
  'io/glob.cpp',
  'io/mapping.cpp',
  'io/pending_file.cpp',
  'io/shared_descriptor.cpp',
  'io/source.cpp',
  'io/system_calls.cpp',
  'layout/attributes.cpp',
  'layout/check_metadata.cpp',
  'layout/checksum.cpp',
  'layout/header.cpp',
  'layout/metadata.cpp',
  'layout/names.cpp',
  'write/batch_spool.cpp',
  'write/block_writer.cpp',
  'write/conform.cpp',
  'write/deferred_array.cpp',
  'write/entry_format.cpp',
  'write/entry_sorter.cpp',
  'write/field_writer.cpp',
  'write/file_writer.cpp',
  'write/output.cpp',
  'write/sample_writer.cpp',
  'write/sorted_run.cpp',
  'write/spill_file.cpp',
  'write/unordered_samples.cpp',
  'write/write_whole.cpp',
  'read/block_reader.cpp',
  'read/check_file.cpp',
  'read/check_samples.cpp',
  'read/copy_rows.cpp',
  'read/field_reader.cpp',
  'read/file_reader.cpp',
  'read/gather.cpp',
  'read/locations.cpp',
  'read/mapped_field.cpp',
  'read/page_hints.cpp',
  'read/piece_verifier.cpp',
  'read/staging.cpp',
  'dataset/concatenate.cpp',
  'dataset/copy_field.cpp',
  'dataset/dataset.cpp',
  'dataset/dataset_job.cpp',
  'dataset/field.cpp',
  'dataset/load.cpp',
  'dataset/manifest.cpp',
  'dataset/open.cpp',
  'dataset/paging.cpp',
  'dataset/row_map.cpp',
  'dataset/shard.cpp',
  'dataset/shard_names.cpp',
  'dataset/shard_set.cpp',
  'dataset/shard_writer.cpp',
  'dataset/stored_names.cpp',
  'dataset/subsets.cpp',
  'dataset/sum_field.cpp',
  'dataset/view.cpp',
  'dataset/writer.cpp',
)

# xxHash is inlined, so only its header is needed.
xxhash_dep = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)
# Not as 'system': a static library's .pc file would then pass on -isystem/usr/include, which breaks GCC.
boost_dep = dependency('boost', required: false)
# Newer Meson finds no Boost that has only headers, which is all that spmap needs.
cpp.has_header('boost/interprocess/mapped_region.hpp', dependencies: boost_dep, required: true)

hash_kernels = []
if host_machine.cpu_family() == 'x86_64'
  foreach name, flag : {'hash_avx2': '-mavx2', 'hash_avx512': '-mavx512f'}
    hash_kernels += static_library(name, 'layout/hash_kernel.cpp',
      # GCC 12 warns about its own AVX-512 header.
      cpp_args: [flag, '-DSPMAP_HASH_KERNEL=' + name, '-Wno-uninitialized'] +
        cpp.get_supported_arguments('-Wno-maybe-uninitialized'),
      dependencies: xxhash_dep,
      pic: true,
    )
  endforeach
endif

spmap_lib = library('spmap', spmap_sources, codec_sources, loader_sources,
  cpp_args: '-DSPMAP_VERSION="@0@"'.format(meson.project_version()),
  include_directories: [public_include, private_include],
  dependencies: [threads_dep, fmt_dep, json_dep, xxhash_dep, boost_dep, metadata_dep, codec_deps],
  link_whole: hash_kernels,
  install: true,
  kwargs: library_settings,
)

spmap_dep = declare_dependency(
  link_with: spmap_lib,
  include_directories: public_include,
  dependencies: threads_dep,
)
meson.override_dependency('spmap', spmap_dep)

# For the project's own code that uses the headers in lib/.
spmap_internal_dep = declare_dependency(
  include_directories: private_include,
  dependencies: [spmap_dep, fmt_dep],
)
