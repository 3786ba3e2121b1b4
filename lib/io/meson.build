core_parts += {'io': files(
  'access.cpp',
  'directory_lock.cpp',
  'file.cpp',
  'pending_file.cpp',
  'source.cpp',
  'system_calls.cpp',
)}
