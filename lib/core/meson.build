core_parts += {'core': files(
  'array.cpp',
  'fail.cpp',
  'permutation.cpp',
  'progress.cpp',
  'schema.cpp',
  'structure.cpp',
  'system_limits.cpp',
  'threads.cpp',
  'to_csr.cpp',
  'to_format.cpp',
  'values.cpp',
  'version.cpp',
)}
