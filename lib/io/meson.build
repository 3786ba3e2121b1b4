core_parts += {'io': files(
  'access.cpp',
  'closable_file.cpp',
  'direct_source.cpp',
  'directory_lock.cpp',
  'file.cpp',
  'file_lock.cpp',
  'pending_file.cpp',
  'read_queue.cpp',
  'sector_memory.cpp',
  'source.cpp',
  'system_calls.cpp',
)}
