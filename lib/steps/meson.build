core_parts += {'steps': files(
  'arithmetic.cpp',
  'column_map.cpp',
  'recode.cpp',
  'sample_buffer.cpp',
  'select_columns.cpp',
  'top_k.cpp',
)}
simd_sources += files('kernels.cpp')
