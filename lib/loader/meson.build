core_parts += {'loader': files(
  'batch_queue.cpp',
  'batch_source.cpp',
  'block_order.cpp',
  'epoch_order.cpp',
  'errands.cpp',
  'loader.cpp',
  'page_cache.cpp',
  'pass.cpp',
  'read_ahead.cpp',
  'schedule.cpp',
  'window_pager.cpp',
)}
