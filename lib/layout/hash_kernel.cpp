// Compiled once for each instruction set, under the name in SPMAP_HASH_KERNEL. It includes no C++
// header, since the linker could pick this unit's copy of an inline function for any CPU.

namespace {
thread_local long prefetch_distance = 0;
}  // namespace

// xxHash prefetches once for each line that it hashes, this far from that line.
#define XXH_PREFETCH_DIST prefetch_distance
#define XXH_INLINE_ALL
#include <xxhash.h>

#ifndef SPMAP_HASH_KERNEL
#define SPMAP_HASH_KERNEL hash_avx2
#endif

namespace spmap::detail {

uint64_t SPMAP_HASH_KERNEL(const void* data, size_t size_bytes, const void* upcoming) noexcept {
  constexpr long kUsualDistance = 512;
  prefetch_distance = upcoming == nullptr
                          ? kUsualDistance
                          : reinterpret_cast<long>(upcoming) - reinterpret_cast<long>(data);
  return XXH3_64bits(data, size_bytes);
}

}  // namespace spmap::detail
