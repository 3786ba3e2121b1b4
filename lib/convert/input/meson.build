convert_parts += {'input': files(
  'charset.cpp',
  'decompress.cpp',
  'input.cpp',
  'places.cpp',
  'remote_input.cpp',
)}
convert_deps += [
  # auditwheel takes zlib for a part of the system and would not bundle it, so a wheel links it in.
  dependency('zlib', static: get_option('python') != '' and get_option('default_library') == 'static'),
  dependency('iconv'),
  dependency('liblzma'),
  dependency('libzstd'),
  cpp.find_library('bz2', has_headers: 'bzlib.h'),
]
