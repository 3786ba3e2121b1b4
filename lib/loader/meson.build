core_parts += {'loader': files(
  'groups.cpp',
  'holding_read_ahead.cpp',
  'loader.cpp',
  'order.cpp',
  'position.cpp',
  'read_ahead.cpp',
  'sampler.cpp',
  'split.cpp',
  'state.cpp',
  'weights.cpp',
)}
