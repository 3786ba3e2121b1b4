#pragma once

#include <cstddef>
#include <cstdint>

namespace spmap::detail {

inline constexpr std::size_t kLineBytes = 64;

/// The address need not lie within an object.
[[gnu::always_inline]] inline void prefetch(const void* base, std::ptrdiff_t offset = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + offset));
  asm volatile("");  // GCC drops the calls to a function that only prefetches.
}

}  // namespace spmap::detail
