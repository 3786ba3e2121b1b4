core_parts += {'write': files(
  'block_writer.cpp',
  'conform.cpp',
  'entry_format.cpp',
  'entry_sorter.cpp',
  'field_writer.cpp',
  'file_writer.cpp',
  'output.cpp',
  'sample_writer.cpp',
  'sorted_run.cpp',
  'spill.cpp',
  'unordered_samples.cpp',
  'write_whole.cpp',
)}
