core_parts += {'remote': files(
  'scope.cpp',
)}
