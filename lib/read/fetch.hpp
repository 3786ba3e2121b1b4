#pragma once

// The fetch step of a gather: making ranges of blocks readable in memory, verified. This is the one
// place that tells a source with a mapping from one without.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "read/block.hpp"
#include "read/held_ranges.hpp"
#include "spmap/array.hpp"

namespace spmap::detail {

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
  /// that then takes its place names the sample. It throws only what does not concern the data.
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
  /// One that lies in a range whose bytes are on their way.
  struct Awaited : Wanted {
    const HeldRange* range;
  };
  /// One that must be read. As a SourceRange, it is widened to whole pieces.
  struct Request : SourceRange, Wanted {};
  /// Requests that one read serves.
  struct Run {
    SourceRange range;
    std::span<const Request> requests;
  };
  using Piece = Block::Piece;
  struct HeldPieces;

  void verify_mapped(const Block& block, std::uint64_t piece, std::size_t label);
  void verify(const Piece& next);
  void add_read(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
                const std::byte*& bytes, std::size_t label);
  void fetch_uncached();
  void read_missing(std::span<const Wanted> requests);
  bool take_from_range(const Awaited& request);
  template <class Requests>
  bool copy_if_small(const Requests& requests, std::uint64_t read_bytes);
  void leave_to_read_all(const Wanted& wanted);
  static void verify_held_of_one_file(HeldPieces& held);
  void read_all();
  void read_runs(std::span<const Run> runs, Array& buffer);
  void verify_read_or_fetch_anew(std::span<const Run> runs, std::span<const Source::Read> reads);
  void verify_read(std::span<const Run> runs, std::span<const Source::Read> reads);

  Piece waiting_;  // To be verified once the next one is known.
  Piece failed_piece_;
  std::size_t failed_label_ = 0;
  std::vector<Request> reads_;
  std::vector<Wanted> uncached_;
  std::vector<Array> buffers_;
  HeldRangeList held_;
};

}  // namespace spmap::detail
