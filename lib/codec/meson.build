core_parts += {'codec': files('encode.cpp', 'group_widths.cpp')}
simd_sources += files('decode.cpp')
