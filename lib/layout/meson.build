core_parts += {'layout': files(
  'attributes.cpp',
  'check_metadata.cpp',
  'checksum.cpp',
  'header.cpp',
  'metadata.cpp',
  'names.cpp',
)}
