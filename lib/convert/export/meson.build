convert_parts += {'export': files(
  'entry_lines.cpp',
  'export_source.cpp',
  'libsvm_lines.cpp',
  'npz_members.cpp',
  'npz_writer.cpp',
  'number_text.cpp',
  'text_export.cpp',
)}
