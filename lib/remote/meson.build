core_parts += {'remote': files(
  'object_store.cpp',
  'range_cache.cpp',
  'remote_reader.cpp',
  'scope.cpp',
  'store_client.cpp',
  'transfers.cpp',
)}
