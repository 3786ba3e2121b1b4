#pragma once

// Where the pieces of a block and their checksums lie in a file, and reading those checksums.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "io/source.hpp"
#include "layout/metadata.hpp"
#include "read/held_ranges.hpp"

namespace spmap::detail {

inline constexpr std::uint64_t kChecksumBytes = sizeof(std::uint64_t);

/// Bytes `first` to `end` of a source.
struct SourceRange {
  const Source* source;
  std::uint64_t first;
  std::uint64_t end;
};

/// Sorts `ranges`, and calls `take(merged, members)` for each run of them that lie at most
/// `gap_bytes` apart, so that the run costs one read. A run takes no more members once it has
/// `most_bytes`. `Range` is a SourceRange, perhaps with more members.
template <class Range, class Take>
void for_each_merged(std::vector<Range>& ranges, std::uint64_t gap_bytes, std::uint64_t most_bytes,
                     const Take& take) {
  const auto in_file_order = [](const SourceRange& left, const SourceRange& right) {
    return std::tie(left.source, left.first) < std::tie(right.source, right.first);
  };
  if (!std::ranges::is_sorted(ranges, in_file_order)) {
    std::stable_sort(ranges.begin(), ranges.end(), in_file_order);
  }
  for (auto next = ranges.begin(); next != ranges.end();) {
    const auto start = next;
    SourceRange merged = *next++;
    for (; next != ranges.end() && next->source == merged.source &&
           next->first <= merged.end + gap_bytes && merged.end - merged.first < most_bytes;
         ++next) {
      merged.end = std::max(merged.end, next->end);
    }
    take(merged, std::span(start, next));
  }
}

/// One block of an open file, and which of its pieces are known to be whole. Safe on any thread.
class Block {
 public:
  /// What the blocks of one file share.
  struct File {
    const Source* source;
    const Header* header;
    unsigned piece_shift;
    bool verify;
    HeldRanges* held;
    std::int64_t samples;
  };
  /// A piece that is to be verified. `label` is that of the range that needs it.
  struct Piece {
    const Block* block = nullptr;
    std::uint64_t number = 0;
    const std::byte* bytes = nullptr;
    const std::byte* checksum = nullptr;
    std::size_t label = 0;
  };

  /// `verified_bits` has a zero for each piece, if the source is mapped and is to be verified.
  Block(const File& file, const BlockInfo& info, std::uint64_t table_offset,
        std::uint64_t* verified_bits);

  const Source& source() const noexcept { return *file_.source; }
  std::uint64_t size_bytes() const noexcept { return info_.size_bytes; }
  bool is_uncached() const noexcept { return is_uncached_; }
  /// The block in the source's mapping, verified or not; null if there is none.
  const std::byte* mapped() const noexcept { return mapped_; }
  /// Whether it is mapped, with nothing left to verify.
  bool is_ready() const noexcept { return unready_pieces_.load(std::memory_order_relaxed) == 0; }

  // Each of these turns a range of the block into one of the file.
  SourceRange bytes_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept;
  /// Widened to whole pieces. Empty if the range is.
  SourceRange pieces_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept;
  /// The checksums that a fetch of the range may need. Empty if it needs none.
  SourceRange checksums_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept;

  /// Whether the table of its checksums has the hash that the metadata gives.
  bool table_is_whole() const;
  /// Takes the stored checksums of some pieces of one file without a mapping from the cache, and
  /// returns the positions of the pieces for which it lacks them.
  static std::vector<std::size_t> find_checksums(std::span<const Piece> pieces,
                                                 std::uint64_t* checksums);
  /// Takes those from the file.
  static void read_checksums(std::span<const Piece> pieces, std::span<const std::size_t> missing,
                             std::uint64_t* checksums);

 private:
  friend class Fetcher;
  friend class ReadPlan;

  /// Whether a range of this size is worth keeping: the block has a few bytes for each sample, as
  /// pointers and labels do, so its pieces serve hundreds.
  bool keeps(std::uint64_t range_bytes) const noexcept;
  std::uint64_t piece_count() const noexcept;
  std::uint64_t piece_size(std::uint64_t piece) const noexcept;
  bool is_verified(std::uint64_t piece) const noexcept {
    const std::atomic_ref word(verified_bits_[piece / 64]);
    return (word.load(std::memory_order_relaxed) >> (piece % 64) & 1) != 0;
  }
  void mark_verified(std::uint64_t piece) const noexcept;
  static void read_table_pages(std::span<const Piece> pieces, std::span<const std::size_t> missing,
                               std::uint64_t page_bytes, std::uint64_t* checksums);

  const std::byte* mapped_;
  mutable std::atomic<std::uint64_t> unready_pieces_;  // Never 0 without a mapping.
  std::uint64_t* verified_bits_;
  File file_;
  BlockInfo info_;
  std::uint64_t table_offset_;
  bool is_uncached_;
};

}  // namespace spmap::detail
