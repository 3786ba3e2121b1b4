core_parts += {'codec': files('encode.cpp')}
simd_sources += files('decode.cpp')
