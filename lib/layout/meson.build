core_parts += {'layout': files(
  'annotations.cpp',
  'check_manifest.cpp',
  'check_metadata.cpp',
  'checksum.cpp',
  'metadata.cpp',
)}
