cpp.has_header('tsl/robin_map.h', required: true)
core_parts += {'loader': files(
  'groups.cpp',
  'holding_read_ahead.cpp',
  'loader.cpp',
  'order.cpp',
  'position.cpp',
  'read_ahead.cpp',
  'sampler.cpp',
  'split.cpp',
  'split_groups.cpp',
  'split_strata.cpp',
  'state.cpp',
  'weights.cpp',
)}
