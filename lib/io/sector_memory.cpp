// Buffers are cut from chunks in turn, which suits reads since they are dropped in about the order
// in which they were made. Huge pages make a read cheaper to pin and to describe to the disk.

#include "io/sector_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <utility>

#include "core/threads.hpp"

namespace spmap::detail {
namespace {

constexpr std::uint64_t kSectorChunkBytes = 8 << 20;
constexpr std::size_t kLeastIdleChunks = 4;
constexpr std::size_t kKeptIdleChunks = 40;
std::atomic<int> keepers_of_idle_chunks = 0;

std::byte* map_sectors(std::uint64_t size_bytes) {
  void* data =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  // If fork shared a page that the disk is filling, the bytes could end up in the child's copy.
  if (madvise(data, size_bytes, MADV_DONTFORK) != 0) {
    munmap(data, size_bytes);
    throw std::bad_alloc();
  }
  madvise(data, size_bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

/// Calls `release(data)` at the end, but not in a child: something else may be mapped there by now.
template <class Release>
std::shared_ptr<std::byte> owned_by_this_process(std::byte* data, Release release) {
  return {data, [release, made_at = fork_depth()](std::byte* owned) {
            if (made_at == fork_depth()) release(owned);
          }};
}

class SectorArena {
 public:
  static std::shared_ptr<std::byte> allocate(std::uint64_t size_bytes) {
    // Destroying a chunk takes the lock, so these two outlive it.
    std::shared_ptr<std::byte> full;
    std::shared_ptr<std::byte> fresh;
    std::unique_lock lock(process_mutex<SectorArena>());
    SectorArena& arena = of_this_process();
    if (!arena.has_room(size_bytes)) {
      std::byte* const chunk =
          arena.idle_count_ > 0 ? arena.take_idle() : map_sectors(kSectorChunkBytes);
      ++arena.chunks_in_use_;
      lock.unlock();
      fresh = owned_by_this_process(chunk, give_back);
      lock.lock();
    }
    if (!arena.has_room(size_bytes)) {
      full = std::exchange(arena.chunk_, std::move(fresh));
      arena.used_bytes_ = 0;
    }
    arena.used_bytes_ += size_bytes;
    return {arena.chunk_, arena.chunk_.get() + (arena.used_bytes_ - size_bytes)};
  }

  static std::uint64_t pinned_bytes() {
    constexpr std::size_t kUncountedChunks = 2;  // Any few buffers may lie in two.
    const std::lock_guard lock(process_mutex<SectorArena>());
    const std::size_t chunks = of_this_process().chunks_in_use_;
    return (chunks - std::min(chunks, kUncountedChunks)) * kSectorChunkBytes;
  }

  static void trim() noexcept {
    const std::lock_guard lock(process_mutex<SectorArena>());
    of_this_process().unmap_surplus();
  }

 private:
  explicit SectorArena(const SectorArena* of_parent) : of_parent_(of_parent) {}

  /// Call it under the process mutex.
  static SectorArena& of_this_process() {
    static SectorArena* arena = nullptr;
    if (arena == nullptr || arena->fork_depth_ != fork_depth()) arena = new SectorArena(arena);
    return *arena;
  }

  static void give_back(std::byte* chunk) noexcept {
    const std::lock_guard lock(process_mutex<SectorArena>());
    SectorArena& arena = of_this_process();
    std::memcpy(chunk, &arena.first_idle_, sizeof chunk);
    arena.first_idle_ = chunk;
    ++arena.idle_count_;
    --arena.chunks_in_use_;
    arena.unmap_surplus();
  }

  /// As many chunks stay idle as are in use, so that a window's memory serves a later window.
  void unmap_surplus() noexcept {
    const std::size_t least = keepers_of_idle_chunks > 0 ? kKeptIdleChunks : kLeastIdleChunks;
    while (idle_count_ > std::max(least, chunks_in_use_)) munmap(take_idle(), kSectorChunkBytes);
  }

  std::byte* take_idle() noexcept {
    std::byte* const chunk = first_idle_;
    std::memcpy(&first_idle_, chunk, sizeof chunk);
    --idle_count_;
    return chunk;
  }

  bool has_room(std::uint64_t size_bytes) const noexcept {
    return chunk_ && used_bytes_ + size_bytes + kSectorBytes <= kSectorChunkBytes;
  }

  [[maybe_unused]] const SectorArena* of_parent_;  // Kept, so that leak checkers can reach it.
  std::uint64_t fork_depth_ = fork_depth();
  std::shared_ptr<std::byte> chunk_;
  std::uint64_t used_bytes_ = 0;
  std::size_t chunks_in_use_ = 0;
  std::byte* first_idle_ = nullptr;  // Idle chunks are linked through their first bytes.
  std::size_t idle_count_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> allocate_sectors(std::uint64_t size_bytes) {
  if (size_bytes <= kSectorChunkBytes / 2) return SectorArena::allocate(size_bytes);
  const std::uint64_t mapped_bytes = size_bytes + kSectorBytes;
  return owned_by_this_process(map_sectors(mapped_bytes),
                               [mapped_bytes](std::byte* data) { munmap(data, mapped_bytes); });
}

IdleSectorsKept::IdleSectorsKept() noexcept { ++keepers_of_idle_chunks; }

IdleSectorsKept::~IdleSectorsKept() {
  if (--keepers_of_idle_chunks == 0) SectorArena::trim();
}

std::uint64_t pinned_sector_bytes() { return SectorArena::pinned_bytes(); }

}  // namespace spmap::detail
