core_parts += {'loader': files('loader.cpp', 'order.cpp', 'position.cpp', 'read_ahead.cpp')}
