#pragma once

// The instruction sets that the kernels are compiled for. Include it before any Highway header.

#include <hwy/detect_compiler_arch.h>

// A group fills 256 bits, so wider and scalable vectors would only add compile time. Highway gives
// better targets lower bits: HWY_AVX2 - 1 is every kind of AVX-512.
#ifndef SPMAP_SKIPPED_TARGETS
#define SPMAP_SKIPPED_TARGETS 0
#endif
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                                \
  ((HWY_AVX2 - 1) | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | \
   SPMAP_SKIPPED_TARGETS)
#endif
