convert_parts += {'driver': files(
  'convert.cpp',
  'entries.cpp',
  'import.cpp',
  'import_output.cpp',
  'join.cpp',
  'join_notes.cpp',
  'name_merger.cpp',
  'spmap_format.cpp',
  'transposer.cpp',
  '../foreign_formats.cpp',
  '../options.cpp',
  '../registry.cpp',
)}
