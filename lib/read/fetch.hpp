#pragma once

// The fetch step of a gather: making ranges of blocks readable in memory, verified. This is the one
// place that tells a source with a mapping from one without.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "io/source.hpp"
#include "layout/metadata.hpp"
#include "spmap/array.hpp"

namespace spmap::detail {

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
  };
  /// `verified_bits` has a zero for each piece, if the source is mapped and is to be verified.
  Block(const File& file, const BlockInfo& info, std::uint64_t table_offset,
        std::uint64_t* verified_bits);

  const Source& source() const noexcept { return *file_.source; }
  std::uint64_t size_bytes() const noexcept { return info_.size_bytes; }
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

 private:
  friend class Fetcher;

  std::uint64_t piece_count() const noexcept;
  std::uint64_t piece_size(std::uint64_t piece) const noexcept;
  bool is_verified(std::uint64_t piece) const noexcept {
    const std::atomic_ref word(verified_bits_[piece / 64]);
    return (word.load(std::memory_order_relaxed) >> (piece % 64) & 1) != 0;
  }
  void mark_verified(std::uint64_t piece) const noexcept;

  const std::byte* mapped_;
  mutable std::atomic<std::uint64_t> unready_pieces_;  // Never 0 without a mapping.
  std::uint64_t* verified_bits_;
  File file_;
  BlockInfo info_;
  std::uint64_t table_offset_;
  std::uint64_t first_table_page_ = 0;  // The table's keys in the cache of checksums begin here.
};

/// Fetches any number of ranges together. A mapped piece is verified once, when it is first
/// touched. Without a mapping, the ranges are sorted and merged, read with few calls, and verified
/// each time. Errors name the file. Use it on one thread; unused, it costs nothing.
class Fetcher {
 public:
  /// Once finish() has returned, `bytes` points to this range of the block, and stays valid while
  /// the Fetcher lives. 64 more bytes may be read after it. `label` is for failed_label().
  void add(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
           const std::byte*& bytes, std::size_t label = 0) {
    if (block.mapped() == nullptr) return add_read(block, offset, size_bytes, bytes, label);
    bytes = block.mapped() + offset;
    if (block.is_ready() || size_bytes == 0) return;
    const unsigned shift = block.file_.piece_shift;
    const std::uint64_t last = (offset + size_bytes - 1) >> shift;
    for (std::uint64_t piece = offset >> shift; piece <= last; ++piece) {
      if (!block.is_verified(piece)) verify_mapped(block, piece, label);
    }
  }
  /// More may be added afterwards. After an error from either call, nothing may.
  void finish() {
    if (!reads_.empty()) read_all();
    if (waiting_.block != nullptr) verify({});
  }

  /// add() and finish() for one range.
  const std::byte* fetch(const Block& block, std::uint64_t offset, std::uint64_t size_bytes) {
    const std::byte* bytes = nullptr;
    add(block, offset, size_bytes, bytes);
    finish();
    return bytes;
  }

  /// After an error, the label of a range that could not be fetched.
  std::size_t failed_label() const noexcept { return failed_label_; }

 private:
  /// A range that must be read. As a SourceRange, it is widened to whole pieces.
  struct Request : SourceRange {
    const Block* block;
    std::uint64_t offset;  // In the file.
    std::uint64_t size_bytes;
    const std::byte** bytes;
    std::size_t label;
  };
  /// Requests that one read serves.
  struct Run {
    SourceRange range;
    std::span<const Request> requests;
  };
  struct Piece {
    const Block* block = nullptr;
    std::uint64_t number = 0;
    const std::byte* bytes = nullptr;
    const std::byte* checksum = nullptr;
    std::size_t label = 0;
  };

  void verify_mapped(const Block& block, std::uint64_t piece, std::size_t label);
  void verify(const Piece& next);
  void add_read(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
                const std::byte*& bytes, std::size_t label);
  void read_all();
  void read_runs(std::span<const Run> runs, Array& buffer);
  void verify_read(std::span<const Run> runs, std::span<const Source::Read> reads);
  static void look_up_checksums(std::span<const Piece> pieces, std::uint64_t* checksums);

  Piece waiting_;  // To be verified once the next one is known.
  std::size_t failed_label_ = 0;
  std::vector<Request> reads_;
  std::vector<Array> buffers_;
};

}  // namespace spmap::detail
