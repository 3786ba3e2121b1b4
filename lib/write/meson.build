core_parts += {'write': files(
  'block_writer.cpp',
  'conform.cpp',
  'file_writer.cpp',
  'reserved_range.cpp',
  'spill.cpp',
  'unordered_samples.cpp',
)}
