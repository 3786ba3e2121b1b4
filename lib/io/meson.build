core_parts += {'io': files(
  'directory_lock.cpp',
  'file.cpp',
  'mapping.cpp',
  'pending_file.cpp',
  'shared_descriptor.cpp',
  'source.cpp',
  'system_calls.cpp',
)}
