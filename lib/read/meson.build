core_parts += {'read': files(
  'block.cpp',
  'fetch.cpp',
  'file_reader.cpp',
  'gather.cpp',
  'held_ranges.cpp',
  'read_plan.cpp',
)}
simd_sources += files('copy_rows.cpp')
