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
#include <unordered_map>
#include <vector>

#include "io/source.hpp"

namespace spmap::detail {

class Block;
class HeldRanges;

/// Bytes `first` to `end` of a file: whole pieces of a block, or a part of a checksum table.
struct HeldRange {
  HeldRanges* file;
  std::uint64_t first;
  std::uint64_t end;
  /// Null until the bytes have arrived and are verified. 64 more may be read after them.
  std::atomic<const std::byte*> bytes = nullptr;
  /// Set if they cannot be read, or are damaged.
  std::atomic<bool> has_failed = false;

  // Of a range that is not kept.
  const Block* block = nullptr;
  std::shared_ptr<PendingRead> read{};
  bool is_to_be_kept = false;
  std::uint64_t started_at_fork_depth = 0;

  // Of one that is.
  std::shared_ptr<const std::byte[]> copy{};
  std::list<std::shared_ptr<HeldRange>>::iterator place_in_cache{};

  std::uint64_t last_search = 0;  ///< The number of the last Search that found it.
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
    HeldRange* find(const HeldRanges& file, std::uint64_t first, std::uint64_t end);

   private:
    std::lock_guard<std::mutex> lock_;
    HeldRangeList& found_;
    std::uint64_t number_;
    HeldRange* last_ = nullptr;
  };

  HeldRanges() = default;
  /// No Hold may have a range of it.
  ~HeldRanges();
  HeldRanges(const HeldRanges&) = delete;
  HeldRanges& operator=(const HeldRanges&) = delete;

  /// Copies verified bytes into the cache, where they may displace the oldest.
  void keep(std::uint64_t first, std::span<const std::byte> bytes);
  /// How much more the cache takes without displacing anything.
  static std::uint64_t room_to_keep_bytes();

 private:
  friend class Hold;
  struct Entry {
    std::uint64_t first;
    std::uint64_t end;
    std::shared_ptr<HeldRange> range;
  };

  const Entry* find(std::uint64_t first, std::uint64_t end) const noexcept;
  void list(const std::shared_ptr<HeldRange>& range);
  void unlist(const HeldRange& range) noexcept;

  /// A range is listed under each stretch of the file that it touches.
  std::unordered_multimap<std::uint64_t, Entry> by_stretch_;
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
