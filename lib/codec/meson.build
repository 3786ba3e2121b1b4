simd_sources += files('decode.cpp', 'encode.cpp')
