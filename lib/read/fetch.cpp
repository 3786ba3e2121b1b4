#include "read/fetch.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>

#include "core/fail.hpp"
#include "core/prefetch.hpp"
#include "core/threads.hpp"
#include "read/read_plan.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// The most that is read before it is verified and put away, so that it is still in the CPU's
/// cache.
constexpr std::uint64_t kRoundBytes = 512 << 10;

/// What an uncached source reads at once for one Fetcher: enough to keep a disk's queue full.
constexpr std::uint64_t kUncachedRoundBytes = 16 << 20;

constexpr std::uint64_t aligned_to_16(std::uint64_t size_bytes) {
  return (size_bytes + 15) / 16 * 16;
}

/// Whether `step` finds nothing wrong with the data. Other errors are thrown.
template <class Step>
bool passes(const Step& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (!concerns_data(error)) throw;
    return false;
  }
}

}  // namespace

void Fetcher::verify_mapped(const Block& block, std::uint64_t piece, std::size_t label) {
  if (&block == waiting_.block && piece == waiting_.number) return;
  const Piece next{
      &block, piece, block.mapped() + (piece << block.file_.piece_shift),
      block.mapped() - block.info_.offset + block.table_offset_ + piece * kChecksumBytes, label};
  prefetch(next.checksum);
  if (waiting_.block == nullptr) {
    const std::uint64_t size_bytes = std::min(block.piece_size(piece), kPieceBytes);
    for (std::uint64_t line = 0; line < size_bytes; line += kLineBytes) prefetch(next.bytes + line);
  }
  verify(next);
}

/// The one place where a piece is checked. It stays a piece behind, and prefetches `next` while it
/// hashes, since a piece takes longer to arrive from memory than to hash.
void Fetcher::verify(const Piece& next) {
  const Piece piece = std::exchange(waiting_, next);
  if (piece.block == nullptr) return;
  const Block& block = *piece.block;
  const std::uint64_t size_bytes = block.piece_size(piece.number);
  const std::uint64_t found = checksum({piece.bytes, size_bytes}, next.bytes);
  if (std::memcmp(&found, piece.checksum, sizeof found) != 0) {
    failed_label_ = piece.label;
    failed_piece_ = piece;
    const SourceRange range = block.bytes_of(piece.number << block.file_.piece_shift, size_bytes);
    fail(ErrorCode::corrupt, {.file = block.source().name()},
         "the checksum of bytes {} to {} does not match", range.first, range.end - 1);
  }
  if (block.mapped() != nullptr) block.mark_verified(piece.number);
}

void Fetcher::add_read(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
                       const std::byte*& bytes, std::size_t label) {
  alignas(16) static constexpr std::array<std::byte, kBytesAfterBlocks> kNothing{};
  bytes = kNothing.data();
  if (size_bytes == 0) return;
  if (!block.is_uncached())
    return leave_to_read_all({&block, block.info_.offset + offset, size_bytes, &bytes, label});
  if (uncached_.size() == uncached_.capacity())
    uncached_.reserve(std::max<std::size_t>(1024, 2 * uncached_.size()));
  uncached_.push_back({&block, block.info_.offset + offset, size_bytes, &bytes, label});
}

void Fetcher::leave_to_read_all(const Wanted& wanted) {
  const Block& block = *wanted.block;
  reads_.push_back(
      {block.pieces_of(wanted.offset - block.info_.offset, wanted.size_bytes), wanted});
}

void Fetcher::fetch_uncached() {
  std::vector<Wanted> missing;
  std::vector<Awaited> on_their_way;
  const std::size_t held_before = held_.size();
  {
    HeldRanges::Search search(held_);
    for (const Wanted& request : uncached_) {
      const HeldRange* const range = search.find(*request.block->file_.held, request.offset,
                                                 request.offset + request.size_bytes);
      if (range == nullptr) {
        missing.push_back(request);
      } else if (const std::byte* bytes = range->bytes.load(std::memory_order_acquire)) {
        *request.bytes = bytes + (request.offset - range->first);
      } else {
        on_their_way.push_back({request, range});
      }
    }
  }
  failed_label_ = uncached_[0].label;
  if (!missing.empty()) read_missing(missing);
  if (!on_their_way.empty()) verify_held(std::span(held_).subspan(held_before));
  for (const Awaited& request : on_their_way) take_from_range(request);
  // So that an error names the first sample in a damaged piece.
  std::ranges::stable_sort(reads_, {}, &Request::label);
  uncached_.clear();
}

/// False if the range has failed, and the request is left to read_all().
bool Fetcher::take_from_range(const Awaited& request) {
  const std::byte* const bytes = request.range->bytes.load(std::memory_order_acquire);
  if (bytes == nullptr) {
    leave_to_read_all(request);
    return false;
  }
  *request.bytes = bytes + (request.offset - request.range->first);
  return true;
}

/// Whole pieces can take far more memory than the small samples in them. If so, it moves these
/// fetched requests to a buffer of their own, and returns true.
template <class Requests>
bool Fetcher::copy_if_small(const Requests& requests, std::uint64_t read_bytes) {
  std::uint64_t wanted_bytes = 0;
  for (const Wanted& request : requests) wanted_bytes += aligned_to_16(request.size_bytes);
  if (wanted_bytes >= read_bytes / 2) return false;
  buffers_.push_back(Array::allocate(DType::uint8, wanted_bytes + kBytesAfterBlocks));
  std::byte* room = buffers_.back().mutable_data();
  for (const Wanted& request : requests) {
    std::copy_n(*request.bytes, request.size_bytes, room);
    *request.bytes = std::exchange(room, room + aligned_to_16(request.size_bytes));
  }
  return true;
}

/// Has the reads of a round in flight together, from however many files.
void Fetcher::read_missing(std::span<const Wanted> requests) {
  const Wanted& only = requests[0];
  if (requests.size() == 1 && only.size_bytes < kWideKeptBytes &&
      !only.block->keeps(only.size_bytes)) {
    return leave_to_read_all(only);  // This thread reads it sooner than another would wake.
  }
  ReadPlan plan;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Wanted& request = requests[i];
    plan.add(*request.block, request.offset - request.block->info_.offset, request.size_bytes, i);
  }
  HeldRangeList round;
  std::vector<Awaited> served;
  std::uint64_t read_bytes = 0;
  const auto finish_round = [&](bool may_copy) {
    verify_held(round);
    std::erase_if(served, [this](const Awaited& request) { return !take_from_range(request); });
    if (!may_copy || !copy_if_small(served, read_bytes))
      std::ranges::move(round, std::back_inserter(held_));
    round.clear();
    served.clear();
    read_bytes = 0;
  };
  plan.for_each_read(
      [&](std::shared_ptr<HeldRange> range, std::span<const ReadPlan::Part> members) {
        if (read_bytes >= kUncachedRoundBytes) finish_round(true);
        ReadPlan::start(*range, true);
        read_bytes += range->end - range->first;
        for (const ReadPlan::Part& member : members)
          served.push_back({requests[member.label], range.get()});
        round.push_back(std::move(range));
      });
  finish_round(false);
}

/// The pieces of some held ranges of one file, and their checksums.
struct Fetcher::HeldPieces {
  explicit HeldPieces(std::span<HeldRange* const> its_ranges) : ranges(its_ranges) {
    const Block::File& file = ranges[0]->block->file_;
    for (const HeldRange* range : ranges) {
      first_pieces.push_back(pieces.size());
      const std::uint64_t start = range->block->info_.offset;
      const std::uint64_t last = (range->end - 1 - start) >> file.piece_shift;
      for (std::uint64_t number = (range->first - start) >> file.piece_shift;
           file.verify && number <= last; ++number) {
        pieces.push_back({range->block, number});
      }
    }
    first_pieces.push_back(pieces.size());
    checksums.resize(pieces.size());
    missing = Block::find_checksums(pieces, checksums.data());
  }

  void read_missing_checksums() {
    if (missing.empty() || lacks_checksums) return;
    lacks_checksums = !passes([&] { Block::read_checksums(pieces, missing, checksums.data()); });
    missing.clear();
  }

  std::span<HeldRange* const> ranges;
  std::vector<Piece> pieces;
  std::vector<std::size_t> first_pieces;  // Of each range, and the end.
  std::vector<std::uint64_t> checksums;
  std::vector<std::size_t> missing;
  bool lacks_checksums = false;
};

void Fetcher::verify_held(std::span<const std::shared_ptr<HeldRange>> ranges) {
  std::vector<HeldRange*> unverified;
  for (const auto& range : ranges) {
    if (range->bytes == nullptr && !range->has_failed) unverified.push_back(range.get());
  }
  std::ranges::stable_sort(unverified, {}, &HeldRange::file);
  std::deque<HeldPieces> files;
  std::vector<HeldPieces*> far_away;
  for (auto first = unverified.begin(), end = first; first != unverified.end(); first = end) {
    end = std::find_if(first, unverified.end(),
                       [&](const HeldRange* range) { return range->file != (*first)->file; });
    HeldPieces& file = files.emplace_back(std::span(first, end));
    if (!file.missing.empty() && (*first)->block->source().is_remote()) far_away.push_back(&file);
  }
  parallel_for(far_away.size(), kThreadsToWaitForStore,
               [&](std::size_t i) { far_away[i]->read_missing_checksums(); });
  for (HeldPieces& file : files) verify_held_of_one_file(file);
}

/// Several threads may verify one range at once, and all come to the same result.
void Fetcher::verify_held_of_one_file(HeldPieces& held) {
  const unsigned piece_shift = held.ranges[0]->block->file_.piece_shift;
  held.read_missing_checksums();
  for (std::size_t i = 0; i < held.ranges.size(); ++i) {
    CancelScope::check();
    HeldRange& range = *held.ranges[i];
    const auto wait_and_verify = [&] {
      const std::byte* const bytes = range.read->wait();
      if (range.bytes != nullptr) return;
      Fetcher verifier;
      for (std::size_t k = held.first_pieces[i]; k < held.first_pieces[i + 1]; ++k) {
        Piece& piece = held.pieces[k];
        piece.bytes = bytes + ((k - held.first_pieces[i]) << piece_shift);
        piece.checksum = reinterpret_cast<const std::byte*>(&held.checksums[k]);
        verifier.verify(piece);
      }
      verifier.verify({});
      if (range.is_to_be_kept) range.file->keep(range.first, {bytes, range.end - range.first});
      range.bytes.store(bytes, std::memory_order_release);
    };
    if (held.lacks_checksums || !passes(wait_and_verify)) range.has_failed = true;
  }
}

void Fetcher::read_all() {
  std::vector<Run> round;
  std::uint64_t round_bytes = 0;
  Array buffer;
  for_each_merged(reads_, 0, kRoundBytes,
                  [&](SourceRange range, std::span<const Request> requests) {
                    if (!round.empty() &&
                        (round_bytes >= kRoundBytes || range.source != round[0].range.source)) {
                      read_runs(round, buffer);
                      round.clear();
                      round_bytes = 0;
                    }
                    round.push_back({range, requests});
                    round_bytes += range.end - range.first;
                  });
  read_runs(round, buffer);
  reads_.clear();
}

/// Reads runs of one source in one call, verifies them, and keeps the bytes that were asked for.
void Fetcher::read_runs(std::span<const Run> runs, Array& buffer) {
  std::uint64_t read_bytes = 0;
  for (const Run& run : runs) read_bytes += aligned_to_16(run.range.end - run.range.first);
  buffer.reallocate(DType::uint8, read_bytes + kBytesAfterBlocks);
  std::vector<Source::Read> reads;
  std::byte* room = buffer.mutable_data();
  for (const auto& [range, requests] : runs) {
    reads.push_back({range.first, {room, range.end - range.first}});
    room += aligned_to_16(range.end - range.first);
  }

  const Source& source = *runs[0].range.source;
  failed_label_ = runs[0].requests[0].label;
  try {
    source.read(reads);
  } catch (const Error& error) {
    if (!concerns_data(error)) throw;
    // One range at a time, to find the one at fault.
    for (const Run& run : runs) {
      for (const Request& request : run.requests) {
        failed_label_ = request.label;
        source.read(request.first, {buffer.mutable_data(), request.end - request.first});
      }
    }
    throw;
  }
  if (runs[0].requests[0].block->file_.verify) verify_read_or_fetch_anew(runs, reads);

  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (const Request& request : runs[i].requests)
      *request.bytes = reads[i].into.data() + (request.offset - reads[i].offset);
  }
  // The runs' requests follow each other in `reads_`.
  const std::span all(runs.front().requests.data(), std::to_address(runs.back().requests.end()));
  if (!copy_if_small(all, read_bytes)) buffers_.push_back(std::exchange(buffer, Array()));
}

/// A store or a network may have damaged a piece only on its way, so each gets a second chance.
void Fetcher::verify_read_or_fetch_anew(std::span<const Run> runs,
                                        std::span<const Source::Read> reads) {
  const Source& source = *runs[0].range.source;
  for (std::uint64_t distrusted_end = 0;; source.read(reads)) {
    try {
      return verify_read(runs, reads);
    } catch (const Error&) {
      const Block* const block = std::exchange(failed_piece_.block, nullptr);
      if (block == nullptr) throw;
      const std::uint64_t offset = failed_piece_.number << block->file_.piece_shift;
      const SourceRange piece = block->pieces_of(offset, 1);
      const SourceRange checksum = block->checksums_of(offset, 1);
      const bool is_news = source.distrust(
          std::array{ByteRange{piece.first, piece.end}, ByteRange{checksum.first, checksum.end}});
      if (source.is_remote()) block->file_.held->disown(checksum.first, checksum.end);
      if (!is_news || std::exchange(distrusted_end, piece.end) >= piece.end) throw;
      waiting_ = {};
    }
  }
}

void Fetcher::verify_read(std::span<const Run> runs, std::span<const Source::Read> reads) {
  std::vector<Piece> pieces;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    std::uint64_t listed_end = 0;  // Requests are sorted, and neighbours may share pieces.
    for (const Request& request : runs[i].requests) {
      const Block& block = *request.block;
      for (listed_end = std::max(listed_end, request.first); listed_end < request.end;) {
        const std::uint64_t number = (listed_end - block.info_.offset) >> block.file_.piece_shift;
        pieces.push_back({&block, number, reads[i].into.data() + (listed_end - reads[i].offset),
                          nullptr, request.label});
        listed_end += block.piece_size(number);
      }
    }
  }
  std::vector<std::uint64_t> checksums(pieces.size());
  Block::read_checksums(pieces, Block::find_checksums(pieces, checksums.data()), checksums.data());
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    pieces[i].checksum = reinterpret_cast<const std::byte*>(&checksums[i]);
    verify(pieces[i]);
  }
  verify({});
}

}  // namespace spmap::detail
