convert_parts += {'text': files(
  'cells.cpp',
  'coordinates.cpp',
  'detect.cpp',
  'dialect.cpp',
  'entry_reader.cpp',
  'libsvm.cpp',
  'matrix_market.cpp',
  'numbers.cpp',
  'sparse_text.cpp',
  'table.cpp',
  'text_reader.cpp',
)}
cpp.has_header('fast_float/fast_float.h', required: true)
