convert_parts += {'export': files(
  'export.cpp',
  'npz_export.cpp',
  'text_export.cpp',
)}
