#pragma once

// What the process has in memory of a file without a mapping. A range is either held, for batches
// that are about to need it, or kept, in one bounded cache for all files, since many batches will.
// Nothing depends on either: the Fetcher reads what it does not find here.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "io/source.hpp"

namespace spmap::detail {

class Block;
class HeldRanges;

/// While the cache has room, an uncached source fills it in reads of this size. Once it is full,
/// most of such a read would be displaced unused.
inline constexpr std::uint64_t kWideKeptBytes = 64 << 10;

/// Bytes `first` to `end` of a file: whole pieces of a block, or a part of a checksum table.
struct HeldRange : std::enable_shared_from_this<HeldRange> {
  // What a search needs comes first.
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  /// Null until the bytes have arrived and are verified. 64 more may be read after them.
  std::atomic<const std::byte*> bytes = nullptr;
  std::uint64_t last_search = 0;  ///< The number of the last Search that found it.
  /// A forked child has only the kept ranges of its parent.
  std::uint64_t last_fork_depth = UINT64_MAX;
  /// Set if the bytes cannot be read, or are damaged.
  std::atomic<bool> has_failed = false;
  HeldRanges* file = nullptr;

  // Of a range that is not kept.
  const Block* block = nullptr;
  std::shared_ptr<PendingRead> read;
  bool is_to_be_kept = false;

  // Of one that is.
  std::unique_ptr<const std::byte[]> copy;
  std::list<std::shared_ptr<HeldRange>>::iterator place_in_cache;
};
using HeldRangeList = std::vector<std::shared_ptr<HeldRange>>;

/// The held and the kept ranges of one open file. Safe on any thread, and after fork.
class HeldRanges {
 public:
  /// Finds ranges in any files, under a lock that all files share.
  class Search {
   public:
    /// What is found is added to `found`, once, and so stays in memory.
    explicit Search(HeldRangeList& found);
    /// A range that has all of these bytes and has not failed, or null.
    HeldRange* find(const HeldRanges& file, std::uint64_t first, std::uint64_t end) {
      HeldRange* best = nullptr;
      file.any_listed_at(first, [&](const Entry& entry) {
        if (first < entry.first || end > entry.end) return false;
        HeldRange& range = *entry.range;
        if (range.last_fork_depth < fork_depth_ || range.has_failed.load(std::memory_order_relaxed))
          return false;
        best = &range;
        return range.bytes.load(std::memory_order_relaxed) != nullptr;
      });
      if (best != nullptr && best->last_search != number_) add_found(*best);
      return best;
    }

   private:
    void add_found(HeldRange& range);

    std::lock_guard<std::mutex> lock_;
    HeldRangeList& found_;
    std::uint64_t number_;
    std::uint64_t fork_depth_;
  };

  HeldRanges() = default;
  /// No Hold may have a range of it.
  ~HeldRanges();
  HeldRanges(const HeldRanges&) = delete;
  HeldRanges& operator=(const HeldRanges&) = delete;

  /// Copies verified bytes into the cache, where they may displace the oldest.
  void keep(std::uint64_t first, std::span<const std::byte> bytes);
  /// The ranges that have these bytes are no longer found.
  void disown(std::uint64_t first, std::uint64_t end) const;
  /// How many reads of kWideKeptBytes may be made now. They take half of the cache's free room.
  static std::uint64_t wide_reads_with_room();

 private:
  friend class Hold;
  static constexpr unsigned kStretchShift = 16;

  /// A range is listed under each stretch of the file that it touches. The table is open-addressed,
  /// since following the links of a std::unordered_multimap took longer than copying small samples.
  struct Entry {
    std::uint64_t stretch = 0;
    std::uint64_t first = 0;
    std::uint64_t end = 0;
    HeldRange* range = nullptr;  // Null in a free slot.
  };

  std::size_t home_of(std::uint64_t stretch) const noexcept {
    return stretch * 0x9e3779b97f4a7c15U >> 32 & (table_.size() - 1);
  }
  std::size_t after(std::size_t slot) const noexcept { return (slot + 1) & (table_.size() - 1); }
  /// Whether `test` holds for one of the entries near that of this byte, which include all its own.
  template <class Test>
  bool any_listed_at(std::uint64_t byte, const Test& test) const {
    if (entries_ == 0) return false;
    for (std::size_t slot = home_of(byte >> kStretchShift); table_[slot].range != nullptr;
         slot = after(slot)) {
      if (test(table_[slot])) return true;
    }
    return false;
  }
  void insert(const Entry& entry) noexcept;
  /// If it throws, nothing has changed.
  void list(HeldRange& range);
  void unlist(const HeldRange& range) noexcept;

  std::vector<Entry> table_;  // Its size is a power of two, and it is at most half full.
  std::size_t entries_ = 0;
  bool has_kept_ = false;
};

/// While it lives, its ranges can be found. It must not outlive their files. Dropping it never
/// waits for a read.
class Hold {
 public:
  Hold() = default;
  explicit Hold(HeldRangeList ranges);
  Hold(Hold&&) noexcept = default;
  Hold& operator=(Hold&& other) noexcept;
  ~Hold();

  /// Takes over the ranges of `other`.
  void add(Hold other);
  const HeldRangeList& ranges() const noexcept { return ranges_; }
  /// How much more all Holds of the process together may take.
  static std::uint64_t room_bytes();

 private:
  HeldRangeList ranges_;
};

}  // namespace spmap::detail
