core_parts += {'loader': files('holding_read_ahead.cpp', 'loader.cpp', 'order.cpp', 'position.cpp', 'read_ahead.cpp', 'split.cpp')}
