#pragma once

// The instruction sets that the kernels are compiled for. Include it before any Highway header.

#include <hwy/detect_compiler_arch.h>

// Only the decoder has kernels for AVX-512, and they need the shifts and expansions of Ice Lake and
// Zen 4. Older CPUs would also slow their clock for them. Other wide or scalable vectors would only
// add compile time. Highway gives better targets lower bits: HWY_AVX2 - 1 is every kind of AVX-512.
#ifdef HWY_WANT_AVX3_DL
#define SPMAP_SKIPPED_AVX512 ((HWY_AVX2 - 1) & ~HWY_AVX3_DL)
#else
#define SPMAP_SKIPPED_AVX512 (HWY_AVX2 - 1)
#endif
#ifndef SPMAP_SKIPPED_TARGETS
#define SPMAP_SKIPPED_TARGETS 0
#endif
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                                      \
  (SPMAP_SKIPPED_AVX512 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | \
   SPMAP_SKIPPED_TARGETS)
#endif

// Every 64-bit Arm has NEON, so there is nothing to choose, and this turns Highway's choosing off.
// With it, Highway would compile NEON for CPUs with AES, which a Raspberry Pi 4 lacks, and GCC
// could not inline its vectors into code of the standard library.
#if HWY_ARCH_ARM_A64 && !defined(TOOLCHAIN_MISS_SYS_AUXV_H)
#define TOOLCHAIN_MISS_SYS_AUXV_H
#endif

// Each file has its own set of targets, and Highway's dispatch must be inlined to use that one. In
// an unoptimised build it is not, and the linker would keep one file's for all.
#include <hwy/base.h>
#pragma push_macro("HWY_INLINE")
#undef HWY_INLINE
#define HWY_INLINE inline __attribute__((always_inline))
#include <hwy/targets.h>
#pragma pop_macro("HWY_INLINE")
