#include "core/buffer_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <new>

#include "core/threads.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace spmap::detail {
namespace {

constexpr std::size_t kSmallestBufferBytes = 256;
constexpr std::size_t kPoolLimitBytes = std::size_t{256} << 20;
/// A new buffer displaces idle ones beyond this, so the pool adds little to the peak memory.
constexpr std::size_t kIdleAllowanceBytes = std::size_t{16} << 20;
constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kMappedFromBytes = std::size_t{256} << 10;
constexpr std::size_t kLinkBytes = sizeof(void*);
constexpr std::align_val_t kBufferAlignment{64};

// Four size classes for each power of two.
constexpr std::size_t class_for(std::size_t size_bytes) {
  const std::size_t last = std::max(size_bytes, kSmallestBufferBytes) - 1;
  const auto shift = static_cast<std::size_t>(std::bit_width(last)) - 3;
  return shift * 4 + (last >> shift) - 4;
}
constexpr std::size_t capacity_of(std::size_t size_class) {
  return (size_class % 4 + 5) << (size_class / 4);
}

// Large buffers are mappings of their own: malloc would keep the freed ones resident.
std::byte* new_buffer(std::size_t size_bytes) {
  if (size_bytes < kMappedFromBytes) {
    return static_cast<std::byte*>(::operator new(size_bytes, kBufferAlignment));
  }
  void* data =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  if (size_bytes >= kHugePageBytes) madvise(data, size_bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

void delete_buffer(std::byte* data, std::size_t size_bytes) noexcept {
  mark_used(data, size_bytes, size_bytes);
  if (size_bytes < kMappedFromBytes) {
    ::operator delete(data, kBufferAlignment);
  } else {
    munmap(data, size_bytes);
  }
}

/// Idle buffers, linked through their first bytes. It has no destructor, since arrays may outlive
/// every static object.
class Pool {
 public:
  std::byte* take(std::size_t size_class) {
    const std::lock_guard lock(process_mutex<Pool>());
    if (idle_[size_class] != nullptr) return pop(size_class);
    const std::size_t displaced = std::min(idle_bytes_, capacity_of(size_class));
    shrink_to(std::max(kIdleAllowanceBytes, idle_bytes_ - displaced));
    return nullptr;
  }

  void give_back(std::byte* data, std::size_t size_class) noexcept {
    const std::size_t capacity = capacity_of(size_class);
    mark_used(data, kLinkBytes, capacity);
    const std::lock_guard lock(process_mutex<Pool>());
    shrink_to(kPoolLimitBytes - capacity);
    std::memcpy(data, &idle_[size_class], kLinkBytes);
    idle_[size_class] = data;
    idle_bytes_ += capacity;
  }

 private:
  std::byte* pop(std::size_t size_class) noexcept {
    std::byte* data = idle_[size_class];
    std::memcpy(&idle_[size_class], data, kLinkBytes);
    idle_bytes_ -= capacity_of(size_class);
    return data;
  }

  void shrink_to(std::size_t limit_bytes) noexcept {
    for (std::size_t size_class = idle_.size() - 1; idle_bytes_ > limit_bytes;) {
      if (idle_[size_class] == nullptr) {
        --size_class;
      } else {
        delete_buffer(pop(size_class), capacity_of(size_class));
      }
    }
  }

  std::array<std::byte*, class_for(kPoolLimitBytes) + 1> idle_{};
  std::size_t idle_bytes_ = 0;
};

constinit Pool pool;

}  // namespace

PooledBuffer take_buffer(std::size_t size_bytes) {
  if (size_bytes > kPoolLimitBytes / 2) {
    const auto release = [size_bytes](std::byte* data) { delete_buffer(data, size_bytes); };
    return {{new_buffer(size_bytes), release}, size_bytes};
  }
  const std::size_t size_class = class_for(size_bytes);
  std::byte* buffer = pool.take(size_class);
  if (buffer == nullptr) buffer = new_buffer(capacity_of(size_class));
  const auto release = [size_class](std::byte* data) { pool.give_back(data, size_class); };
  return {{buffer, release}, capacity_of(size_class)};
}

void mark_used([[maybe_unused]] const std::byte* data, [[maybe_unused]] std::size_t used_bytes,
               [[maybe_unused]] std::size_t capacity_bytes) noexcept {
#ifdef ASAN_POISON_MEMORY_REGION
  ASAN_UNPOISON_MEMORY_REGION(data, used_bytes);
  ASAN_POISON_MEMORY_REGION(data + used_bytes, capacity_bytes - used_bytes);
#endif
}

}  // namespace spmap::detail
