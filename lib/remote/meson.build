core_parts += {'remote': files(
  'dispatcher.cpp',
  'object_store.cpp',
  'range_cache.cpp',
  'remote_reader.cpp',
  'scope.cpp',
  'store_client.cpp',
  'transfers.cpp',
)}
