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
#include "read/held_ranges.hpp"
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
    HeldRanges* held;
    std::int64_t samples;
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

  const std::byte* mapped_;
  mutable std::atomic<std::uint64_t> unready_pieces_;  // Never 0 without a mapping.
  std::uint64_t* verified_bits_;
  File file_;
  BlockInfo info_;
  std::uint64_t table_offset_;
  bool is_uncached_;
};

/// Ranges of blocks that an uncached source is to read, as few reads of whole pieces.
class ReadPlan {
 public:
  struct Part : SourceRange {
    const Block* block;
    bool is_to_be_kept;
    std::size_t label;
  };

  /// The range must not be empty.
  void add(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
           std::size_t label = 0);
  /// Sorts and merges the parts, and calls `take(range, members)` for each read, in file order.
  /// Nothing is read until the range is given to start().
  template <class Take>
  void for_each_read(const Take& take);
  static void start(HeldRange& range, bool urgent);

  /// Starts the reads, as far as there is room to hold them, and empties the plan.
  Hold hold(bool urgent);

 private:
  void widen_kept_parts();

  std::vector<Part> parts_;
};

/// Fetches any number of ranges together. A mapped piece is verified once, when it is first
/// touched. Without a mapping, the ranges are sorted and merged, read with few calls, and verified
/// each time, unless they are found among the file's held ranges. Errors name the file. Use it on
/// one thread; unused, it costs nothing.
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
    if (!uncached_.empty()) fetch_uncached();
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

  /// Waits for the ranges and verifies them. One that fails is only marked, since the exact read
  /// that then takes its place names the sample. Throws if this thread's CancelScope is cancelled.
  static void verify_held(std::span<const std::shared_ptr<HeldRange>> ranges);

  /// After an error, the label of a range that could not be fetched.
  std::size_t failed_label() const noexcept { return failed_label_; }

 private:
  /// A range that is not mapped.
  struct Wanted {
    const Block* block;
    std::uint64_t offset;  // In the file.
    std::uint64_t size_bytes;
    const std::byte** bytes;
    std::size_t label;
  };
  /// One that must be read. As a SourceRange, it is widened to whole pieces.
  struct Request : SourceRange, Wanted {};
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
  void fetch_uncached();
  void read_missing(std::span<const Wanted> requests);
  void take_from(const HeldRange& range, const Wanted& request);
  void leave_to_read_all(const Wanted& wanted);
  static void verify_held_of_one_file(std::span<HeldRange* const> ranges);
  void read_all();
  void read_runs(std::span<const Run> runs, Array& buffer);
  void verify_read(std::span<const Run> runs, std::span<const Source::Read> reads);
  static void look_up_checksums(std::span<const Piece> pieces, std::uint64_t* checksums);
  static void read_checksums(std::span<const Piece> pieces, std::span<const std::size_t> missing,
                             std::uint64_t page_bytes, std::uint64_t* checksums);

  Piece waiting_;  // To be verified once the next one is known.
  std::size_t failed_label_ = 0;
  std::vector<Request> reads_;
  std::vector<Wanted> uncached_;
  std::vector<Array> buffers_;
  HeldRangeList held_;
};

}  // namespace spmap::detail
