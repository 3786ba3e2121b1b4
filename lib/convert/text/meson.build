convert_parts += {'text': files(
  'cells.cpp',
  'coordinates.cpp',
  'detect.cpp',
  'dialect.cpp',
  'entry_reader.cpp',
  'id_numbering.cpp',
  'kept_column.cpp',
  'libsvm.cpp',
  'libsvm_head.cpp',
  'matrix_market.cpp',
  'numbers.cpp',
  'separators.cpp',
  'side_files.cpp',
  'sparse_text.cpp',
  'table.cpp',
  'table_layout.cpp',
  'text_reader.cpp',
  'tns.cpp',
  'triplets.cpp',
)}
cpp.has_header('fast_float/fast_float.h', required: true)
cpp.has_header('tsl/robin_map.h', required: true)
