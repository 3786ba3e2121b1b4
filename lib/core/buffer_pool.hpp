#pragma once

// The memory behind Array. Fresh pages make a large batch many times slower, so the last owner of a
// buffer returns it to one pool, from any thread.

#include <cstddef>
#include <cstdint>
#include <memory>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace spmap::detail {

/// The most that the pool keeps idle. A buffer of more than half of this is not pooled.
inline constexpr std::size_t kPoolLimitBytes = std::size_t{256} << 20;

struct PooledBuffer {
  std::shared_ptr<std::byte> data;  ///< 64-byte aligned.
  std::size_t capacity_bytes;
};

PooledBuffer take_buffer(std::size_t size_bytes);

struct PoolUsage {
  std::size_t idle_bytes = 0;
  std::size_t lent_bytes = 0;
  std::uint64_t misses = 0;  ///< The requests that no idle buffer could serve.
};

PoolUsage pool_usage();

[[noreturn]] void refuse_allocation(double size_bytes);

/// Lets AddressSanitizer report accesses past the first `used_bytes` of a buffer.
inline void mark_used([[maybe_unused]] const std::byte* data,
                      [[maybe_unused]] std::size_t used_bytes,
                      [[maybe_unused]] std::size_t capacity_bytes) noexcept {
#ifdef ASAN_POISON_MEMORY_REGION
  ASAN_UNPOISON_MEMORY_REGION(data, used_bytes);
  ASAN_POISON_MEMORY_REGION(data + used_bytes, capacity_bytes - used_bytes);
#endif
}

}  // namespace spmap::detail
