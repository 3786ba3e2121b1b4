// Batches come in a cycle, whose buffers must stay in the pool whatever else lies there. So the
// buffer that has been idle longest leaves first, and a buffer serves a range of sizes.

#include "core/buffer_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "core/fail.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kSmallestBufferBytes = 256;
constexpr std::size_t kHeadroomFromBytes = std::size_t{32} << 10;
constexpr std::size_t kHeadroomBelowBytes = std::size_t{40} << 20;
constexpr std::size_t kMappedFromBytes = std::size_t{256} << 10;
constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kLargeBufferBytes = std::size_t{16} << 20;
/// The bounds on how far all buffers together may exceed the most that was ever lent at once.
constexpr std::size_t kLeastSlackBytes = std::size_t{16} << 20;
constexpr std::size_t kMostSlackBytes = std::size_t{64} << 20;
/// A request takes an idle buffer of its own size class, or of one of this many above it.
constexpr std::size_t kLargerClassesTried = 3;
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

/// The size class of a new buffer. Batches vary in size, and room for a larger one costs only
/// address space until it is touched.
constexpr std::size_t with_headroom(std::size_t size_class) {
  const std::size_t capacity = capacity_of(size_class);
  return size_class + (capacity >= kHeadroomFromBytes && capacity < kHeadroomBelowBytes ? 1 : 0);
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

/// It has no destructor, since arrays may outlive every static object.
class BufferPool {
 public:
  struct Loan {
    std::byte* data;
    std::uint32_t size_class;
    bool is_reused;
  };

  Loan lend(std::size_t size_bytes) {
    const std::size_t least_class = class_for(size_bytes);
    std::unique_lock lock(mutex());
    for (std::size_t i = least_class; i <= least_class + kLargerClassesTried; ++i) {
      if (idle_[i].newest == nullptr) continue;
      count_as_lent(i);
      return {remove(idle_[i].newest, i), static_cast<std::uint32_t>(i), true};
    }
    const std::size_t size_class = with_headroom(least_class);
    ++usage_.misses;
    make_room_for(capacity_of(size_class));
    lock.unlock();
    std::byte* const data = new_buffer(capacity_of(size_class));
    lock.lock();
    count_as_lent(size_class);
    return {data, static_cast<std::uint32_t>(size_class), false};
  }

  void give_back(const Loan& loan) noexcept {
    const std::size_t capacity = capacity_of(loan.size_class);
    mark_used(loan.data, sizeof(IdleBuffer), capacity);
    const std::lock_guard lock(mutex());
    shrink_to(kPoolLimitBytes - capacity);
    IdleList& list = idle_[loan.size_class];
    auto* const buffer =
        new (loan.data) IdleBuffer{nullptr, list.newest, ++returns_, loan.is_reused};
    (list.newest != nullptr ? list.newest->newer : list.oldest) = buffer;
    list.newest = buffer;
    usage_.idle_bytes += capacity;
    usage_.lent_bytes -= capacity;
  }

  PoolUsage usage() const {
    const std::lock_guard lock(mutex());
    return usage_;
  }

 private:
  /// The first bytes of an idle buffer.
  struct IdleBuffer {
    IdleBuffer* newer;
    IdleBuffer* older;
    std::uint64_t returned_at;
    bool was_reused;
  };
  struct IdleList {
    IdleBuffer* newest = nullptr;
    IdleBuffer* oldest = nullptr;
  };

  static std::mutex& mutex() { return process_mutex<BufferPool>(); }

  void count_as_lent(std::size_t size_class) noexcept {
    usage_.lent_bytes += capacity_of(size_class);
    most_lent_bytes_ = std::max(most_lent_bytes_, usage_.lent_bytes);
  }

  /// Frees idle buffers before a new one is made, so that the pool adds little to the peak memory.
  void make_room_for(std::size_t new_bytes) noexcept {
    // A large buffer that was used only once belonged to a load or a sort, not to a cycle.
    for (std::size_t i = class_for(kLargeBufferBytes) + 1; i < idle_.size(); ++i) {
      for (IdleBuffer* next = idle_[i].oldest; next != nullptr;) {
        IdleBuffer* const buffer = std::exchange(next, next->newer);
        if (!buffer->was_reused) delete_buffer(remove(buffer, i), capacity_of(i));
      }
    }
    const std::size_t lent_bytes = usage_.lent_bytes + new_bytes;
    const std::size_t peak_bytes = std::max(most_lent_bytes_, lent_bytes);
    shrink_to(peak_bytes - lent_bytes + std::clamp(peak_bytes, kLeastSlackBytes, kMostSlackBytes));
  }

  void shrink_to(std::size_t idle_bytes) noexcept {
    const auto idle_since = [](const IdleList& list) {
      return list.oldest != nullptr ? list.oldest->returned_at : UINT64_MAX;
    };
    while (usage_.idle_bytes > idle_bytes) {
      const auto i =
          static_cast<std::size_t>(std::ranges::min_element(idle_, {}, idle_since) - idle_.begin());
      delete_buffer(remove(idle_[i].oldest, i), capacity_of(i));
    }
  }

  std::byte* remove(IdleBuffer* buffer, std::size_t size_class) noexcept {
    IdleList& list = idle_[size_class];
    (buffer->newer != nullptr ? buffer->newer->older : list.newest) = buffer->older;
    (buffer->older != nullptr ? buffer->older->newer : list.oldest) = buffer->newer;
    usage_.idle_bytes -= capacity_of(size_class);
    return reinterpret_cast<std::byte*>(buffer);
  }

  std::array<IdleList, class_for(kPoolLimitBytes / 2) + kLargerClassesTried + 1> idle_{};
  PoolUsage usage_;
  std::size_t most_lent_bytes_ = 0;
  std::uint64_t returns_ = 0;  // The clock by which buffers age.
};

constinit BufferPool buffer_pool;

}  // namespace

PooledBuffer take_buffer(std::size_t size_bytes) {
  if (size_bytes > kPoolLimitBytes / 2) {
    const auto release = [size_bytes](std::byte* data) { delete_buffer(data, size_bytes); };
    return {{new_buffer(size_bytes), release}, size_bytes};
  }
  const BufferPool::Loan loan = buffer_pool.lend(size_bytes);
  const auto release = [loan](std::byte* /*data*/) { buffer_pool.give_back(loan); };
  return {{loan.data, release}, capacity_of(loan.size_class)};
}

PoolUsage pool_usage() { return buffer_pool.usage(); }

void refuse_allocation(double size_bytes) {
  throw OutOfMemory(fmt::format("out of memory for an array of {:.1f} GiB", size_bytes / 0x1p30));
}

}  // namespace spmap::detail
