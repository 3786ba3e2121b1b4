core_parts += {'remote': files(
  'object_store.cpp',
  'scope.cpp',
)}
