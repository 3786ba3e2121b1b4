core_parts += {'read': files(
  'block_reader.cpp',
  'check_file.cpp',
  'check_samples.cpp',
  'field_reader.cpp',
  'file_reader.cpp',
  'gather.cpp',
  'locations.cpp',
  'mapped_field.cpp',
  'page_hints.cpp',
  'piece_verifier.cpp',
  'staging.cpp',
)}
simd_sources += files('copy_rows.cpp')
