convert_parts += {'binary': files(
  'import_support.cpp',
  'npy.cpp',
  'npy_field.cpp',
  'npy_import.cpp',
  'npz.cpp',
  'npz_sparse.cpp',
  'python_formats.cpp',
  'tenx.cpp',
  'tenx_files.cpp',
  'tenx_list.cpp',
  'tf_example.cpp',
  'tfrecord.cpp',
  'zip.cpp',
)}
cpp.has_header('protozero/pbf_reader.hpp', required: true)
# For the checksums of zip and TFRecord.
convert_deps += dependency('libisal')
