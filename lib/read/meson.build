core_parts += {'read': files('fetch.cpp', 'file_reader.cpp', 'gather.cpp', 'held_ranges.cpp')}
simd_sources += files('copy_rows.cpp')
