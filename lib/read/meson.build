core_parts += {'read': files('fetch.cpp', 'file_reader.cpp', 'gather.cpp')}
simd_sources += files('copy_rows.cpp')
