// Array, and the pool that its memory comes from. Fresh pages make a large batch many times slower,
// so the last owner of a buffer returns it to the pool, from any thread.

#include "spmap/array.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <new>

#include "core/fail.hpp"
#include "core/threads.hpp"
#include "core/values.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace spmap {
namespace {

constexpr std::size_t kSmallestBufferBytes = 256;
constexpr std::size_t kPoolLimitBytes = std::size_t{256} << 20;
/// A new buffer displaces idle ones beyond this, so the pool adds little to the peak memory.
constexpr std::size_t kIdleAllowanceBytes = std::size_t{16} << 20;
constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kMappedFromBytes = std::size_t{256} << 10;
constexpr std::size_t kLinkBytes = sizeof(void*);
constexpr std::align_val_t kBufferAlignment{64};

/// Lets AddressSanitizer report accesses past the first `used_bytes` of a buffer.
void mark_used([[maybe_unused]] const std::byte* data, [[maybe_unused]] std::size_t used_bytes,
               [[maybe_unused]] std::size_t capacity_bytes) noexcept {
#ifdef ASAN_POISON_MEMORY_REGION
  ASAN_UNPOISON_MEMORY_REGION(data, used_bytes);
  ASAN_POISON_MEMORY_REGION(data + used_bytes, capacity_bytes - used_bytes);
#endif
}

// Four size classes for each power of two.
constexpr std::size_t class_for(std::size_t size_bytes) {
  const std::size_t last = std::max(size_bytes, kSmallestBufferBytes) - 1;
  const auto shift = static_cast<std::size_t>(std::bit_width(last)) - 3;
  return shift * 4 + (last >> shift) - 4;
}
constexpr std::size_t capacity_of(std::size_t size_class) {
  return (size_class % 4 + 5) << (size_class / 4);
}

[[noreturn]] void refuse_allocation(double size_bytes) {
  throw detail::OutOfMemory(
      fmt::format("out of memory for an array of {:.1f} GiB", size_bytes / 0x1p30));
}

// Large buffers are mappings of their own: malloc would keep the freed ones resident.
std::byte* new_buffer(std::size_t size_bytes) {
  if (size_bytes < kMappedFromBytes) {
    return static_cast<std::byte*>(::operator new(size_bytes, kBufferAlignment));
  }
  void* data =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) refuse_allocation(static_cast<double>(size_bytes));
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
class BufferPool {
 public:
  std::byte* take(std::size_t size_class) {
    const std::lock_guard lock(detail::process_mutex<BufferPool>());
    if (idle_[size_class] != nullptr) return pop(size_class);
    const std::size_t displaced = std::min(idle_bytes_, capacity_of(size_class));
    shrink_to(std::max(kIdleAllowanceBytes, idle_bytes_ - displaced));
    return nullptr;
  }

  void give_back(std::byte* data, std::size_t size_class) noexcept {
    const std::size_t capacity = capacity_of(size_class);
    mark_used(data, kLinkBytes, capacity);
    const std::lock_guard lock(detail::process_mutex<BufferPool>());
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

constinit BufferPool buffer_pool;

struct PooledBuffer {
  std::shared_ptr<std::byte> data;
  std::size_t capacity_bytes;
};

PooledBuffer take_buffer(std::size_t size_bytes) {
  if (size_bytes > kPoolLimitBytes / 2) {
    const auto release = [size_bytes](std::byte* data) { delete_buffer(data, size_bytes); };
    return {{new_buffer(size_bytes), release}, size_bytes};
  }
  const std::size_t size_class = class_for(size_bytes);
  std::byte* buffer = buffer_pool.take(size_class);
  if (buffer == nullptr) buffer = new_buffer(capacity_of(size_class));
  const auto release = [size_class](std::byte* data) { buffer_pool.give_back(data, size_class); };
  return {{buffer, release}, capacity_of(size_class)};
}

std::size_t checked_size_bytes(DType dtype, std::size_t size) {
  if (size > std::numeric_limits<std::size_t>::max() / 32) {
    refuse_allocation(static_cast<double>(size) * static_cast<double>(size_of(dtype)));
  }
  return size * size_of(dtype);
}

}  // namespace

Array Array::allocate(DType dtype, std::size_t size) {
  Array array;
  array.reallocate(dtype, size);
  return array;
}

Array Array::borrow(DType dtype, const void* data, std::size_t size,
                    std::shared_ptr<const void> owner) {
  const std::size_t alignment = size_of(dtype) / (detail::is_complex(dtype) ? 2 : 1);
  if (size != 0 && (reinterpret_cast<std::uintptr_t>(data) & (alignment - 1)) != 0) {
    detail::fail(ErrorCode::invalid_argument, "an array of {} must be aligned to {} bytes",
                 name_of(dtype), alignment);
  }
  Array array;
  array.owner_ = std::move(owner);
  array.data_ = static_cast<const std::byte*>(data);
  array.size_ = size;
  array.dtype_ = dtype;
  return array;
}

Array Array::borrow_writable(DType dtype, void* data, std::size_t size,
                             std::shared_ptr<const void> owner) {
  Array array = borrow(dtype, data, size, std::move(owner));
  array.writable_ = true;
  return array;
}

std::byte* Array::mutable_data() {
  if (!writable_) detail::fail(ErrorCode::invalid_argument, "the array is read-only");
  return const_cast<std::byte*>(data_);
}

Array Array::slice(std::size_t first, std::size_t count) const {
  if (first > size_ || count > size_ - first) {
    detail::fail(ErrorCode::out_of_range, "{} values from {} on are not within an array of {}",
                 count, first, size_);
  }
  Array part = *this;
  part.data_ += first * size_of(dtype_);
  part.size_ = count;
  part.capacity_bytes_ = 0;
  return part;
}

void Array::reallocate(DType dtype, std::size_t size) {
  const std::size_t needed_bytes = checked_size_bytes(dtype, size);
  // Dropping a copy, unlike use_count() alone, orders this thread after the earlier owners.
  const bool reusable = capacity_bytes_ != 0 && needed_bytes <= capacity_bytes_ &&
                        std::shared_ptr<const void>(owner_).use_count() == 2;
  if (!reusable) {
    *this = Array();
    PooledBuffer buffer = take_buffer(needed_bytes);
    data_ = buffer.data.get();
    owner_ = std::move(buffer.data);
    capacity_bytes_ = buffer.capacity_bytes;
    writable_ = true;
  }
  mark_used(data_, needed_bytes, capacity_bytes_);
  dtype_ = dtype;
  size_ = size;
}

void Array::require_dtype(DType expected) const {
  if (dtype_ == expected) return;
  detail::fail(ErrorCode::wrong_type, "the array holds {}, not {}", name_of(dtype_),
               name_of(expected));
}

}  // namespace spmap
