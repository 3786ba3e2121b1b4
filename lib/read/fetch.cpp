#include "read/fetch.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <memory>

#include "core/fail.hpp"
#include "core/prefetch.hpp"
#include "core/threads.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// The most that is read before it is verified and put away, so that it is still in the CPU's
/// cache.
constexpr std::uint64_t kRoundBytes = 512 << 10;
constexpr std::uint64_t kChecksumBytes = sizeof(std::uint64_t);

/// What an uncached source reads at once for one Fetcher: enough to keep a disk's queue full.
constexpr std::uint64_t kUncachedRoundBytes = 16 << 20;
/// While the cache has room, an uncached source fills it in reads of this size. Once it is full,
/// most of such a read would be displaced unused.
constexpr std::uint64_t kWideKeptBytes = 64 << 10;

std::uint64_t wide_reads_with_room() {
  return HeldRanges::room_to_keep_bytes() / (2 * kWideKeptBytes);
}

bool is_cancellation(const Error& error) { return error.system_error_number() == ECANCELED; }

constexpr std::uint64_t aligned_to_16(std::uint64_t size_bytes) {
  return (size_bytes + 15) / 16 * 16;
}

}  // namespace

Block::Block(const File& file, const BlockInfo& info, std::uint64_t table_offset,
             std::uint64_t* verified_bits)
    : mapped_(file.source->mapping() == nullptr ? nullptr : file.source->mapping() + info.offset),
      unready_pieces_(1),
      verified_bits_(verified_bits),
      file_(file),
      info_(info),
      table_offset_(table_offset),
      is_uncached_(file.source->is_uncached()) {
  if (mapped_ != nullptr) unready_pieces_ = file.verify ? piece_count() : 0;
}

bool Block::keeps(std::uint64_t range_bytes) const noexcept {
  constexpr std::uint64_t kMostBytesPerSample = 32;
  return range_bytes <= kPieceBytes &&
         size_bytes() / kMostBytesPerSample <= static_cast<std::uint64_t>(file_.samples);
}

std::uint64_t Block::piece_count() const noexcept {
  return size_bytes() == 0 ? 0 : ((size_bytes() - 1) >> file_.piece_shift) + 1;
}

std::uint64_t Block::piece_size(std::uint64_t piece) const noexcept {
  return std::min(std::uint64_t{1} << file_.piece_shift,
                  size_bytes() - (piece << file_.piece_shift));
}

void Block::mark_verified(std::uint64_t piece) const noexcept {
  const std::atomic_ref word(verified_bits_[piece / 64]);
  const std::uint64_t bit = std::uint64_t{1} << (piece % 64);
  if ((word.fetch_or(bit, std::memory_order_relaxed) & bit) == 0) {
    unready_pieces_.fetch_sub(1, std::memory_order_relaxed);
  }
}

SourceRange Block::bytes_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept {
  return {file_.source, info_.offset + offset, info_.offset + offset + size_bytes};
}

SourceRange Block::pieces_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept {
  if (size_bytes == 0) return {file_.source, 0, 0};
  const unsigned shift = file_.piece_shift;
  const std::uint64_t last = (offset + size_bytes - 1) >> shift;
  return {file_.source, info_.offset + (offset >> shift << shift),
          info_.offset + (last << shift) + piece_size(last)};
}

SourceRange Block::checksums_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept {
  if (size_bytes == 0 || !file_.verify || is_ready()) return {file_.source, 0, 0};
  const std::uint64_t last = (offset + size_bytes - 1) >> file_.piece_shift;
  return {file_.source, table_offset_ + (offset >> file_.piece_shift) * kChecksumBytes,
          table_offset_ + (last + 1) * kChecksumBytes};
}

bool Block::table_is_whole() const {
  const std::uint64_t table_bytes = piece_count() * kChecksumBytes;
  RunningChecksum hash;
  std::vector<std::byte> part;
  for (std::uint64_t done = 0; done < table_bytes; done += part.size()) {
    part.resize(std::min(table_bytes - done, kRoundBytes));
    source().read(table_offset_ + done, part);
    hash.add(part);
  }
  return hash.finish() == info_.table_hash;
}

void ReadPlan::add(const Block& block, std::uint64_t offset, std::uint64_t size_bytes,
                   std::size_t label) {
  parts_.push_back({block.pieces_of(offset, size_bytes), &block, block.keeps(size_bytes), label});
}

/// Wide reads overlap by a piece, so that whatever is kept lies wholly in one of them.
void ReadPlan::widen_kept_parts() {
  if (std::ranges::none_of(parts_, &Part::is_to_be_kept)) return;
  std::uint64_t reads_left = wide_reads_with_room();
  SourceRange wide{};
  for (Part& part : parts_) {
    if (!part.is_to_be_kept) continue;
    const Block& block = *part.block;
    if (part.source != wide.source || part.first < wide.first || part.end > wide.end) {
      if (reads_left-- == 0) return;
      const std::uint64_t offset =
          (part.first - block.info_.offset) / kWideKeptBytes * kWideKeptBytes;
      wide = block.pieces_of(offset,
                             std::min(kWideKeptBytes + kPieceBytes, block.size_bytes() - offset));
    }
    part.first = std::min(part.first, wide.first);
    part.end = std::max(part.end, wide.end);
  }
}

template <class Take>
void ReadPlan::for_each_read(const Take& take) {
  constexpr std::uint64_t kMostMergedBytes = 1 << 20;
  std::ranges::sort(parts_, {},
                    [](const Part& part) { return std::pair(part.source, part.first); });
  widen_kept_parts();
  for (auto next = parts_.begin(); next != parts_.end();) {
    const auto head = next++;
    auto range = std::make_shared<HeldRange>();
    range->file = head->block->file_.held;
    range->first = head->first;
    range->end = head->end;
    range->block = head->block;
    range->is_to_be_kept = head->is_to_be_kept;
    const std::uint64_t most_bytes = head->is_to_be_kept ? kWideKeptBytes : kMostMergedBytes;
    for (; next != parts_.end() && next->block == head->block && next->first >= range->first &&
           next->first <= range->end &&
           (next->end <= range->end || range->end - range->first < most_bytes);
         ++next) {
      range->end = std::max(range->end, next->end);
      range->is_to_be_kept = range->is_to_be_kept && next->is_to_be_kept;
    }
    take(std::move(range), std::span<const Part>(head, next));
  }
}

void ReadPlan::start(HeldRange& range, bool urgent) {
  range.read = range.block->source().start_read(range.first, range.end, urgent);
  range.last_fork_depth = fork_depth();
}

Hold ReadPlan::hold(bool urgent) {
  if (parts_.empty()) return {};
  // Other ranges may leave with their own Hold before this one's are needed; kept ones rarely do.
  HeldRangeList found;
  {
    HeldRanges::Search search(found);
    std::erase_if(parts_, [&](const Part& part) {
      const HeldRange* const range = search.find(*part.block->file_.held, part.first, part.end);
      return range != nullptr && (!range->read || range->is_to_be_kept);
    });
  }
  HeldRangeList ranges;
  std::uint64_t room_bytes = Hold::room_bytes();
  for_each_read([&](std::shared_ptr<HeldRange> range, auto /*members*/) {
    if (range->end - range->first > room_bytes) return;
    room_bytes -= range->end - range->first;
    start(*range, urgent);
    ranges.push_back(std::move(range));
  });
  parts_.clear();
  return Hold(std::move(ranges));
}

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
  std::vector<std::pair<const HeldRange*, const Wanted*>> on_their_way;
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
        on_their_way.emplace_back(range, &request);
      }
    }
  }
  failed_label_ = uncached_[0].label;
  if (!missing.empty()) read_missing(missing);
  if (!on_their_way.empty()) verify_held(std::span(held_).subspan(held_before));
  for (const auto& [range, request] : on_their_way) take_from(*range, *request);
  // So that an error names the first sample in a damaged piece.
  std::ranges::stable_sort(reads_, {}, &Request::label);
  uncached_.clear();
}

/// Leaves the request to read_all() if the range has failed.
void Fetcher::take_from(const HeldRange& range, const Wanted& request) {
  if (const std::byte* bytes = range.bytes.load(std::memory_order_acquire)) {
    *request.bytes = bytes + (request.offset - range.first);
  } else {
    leave_to_read_all(request);
  }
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
  std::vector<std::pair<const HeldRange*, const Wanted*>> served;
  std::uint64_t read_bytes = 0;
  std::uint64_t wanted_bytes = 0;
  const auto finish_round = [&](bool may_copy) {
    verify_held(round);
    for (const auto& [range, request] : served) take_from(*range, *request);
    // Whole pieces can take far more memory than the small samples in them, which are then copied.
    if (may_copy && wanted_bytes < read_bytes / 2) {
      buffers_.push_back(Array::allocate(DType::uint8, wanted_bytes + kBytesAfterBlocks));
      std::byte* room = buffers_.back().mutable_data();
      for (const auto& [range, request] : served) {
        if (range->bytes == nullptr) continue;
        std::copy_n(*request->bytes, request->size_bytes, room);
        *request->bytes = std::exchange(room, room + aligned_to_16(request->size_bytes));
      }
    } else {
      std::ranges::move(round, std::back_inserter(held_));
    }
    round.clear();
    served.clear();
    read_bytes = wanted_bytes = 0;
  };
  plan.for_each_read(
      [&](std::shared_ptr<HeldRange> range, std::span<const ReadPlan::Part> members) {
        if (read_bytes >= kUncachedRoundBytes) finish_round(true);
        ReadPlan::start(*range, true);
        read_bytes += range->end - range->first;
        for (const ReadPlan::Part& member : members) {
          served.emplace_back(range.get(), &requests[member.label]);
          wanted_bytes += aligned_to_16(requests[member.label].size_bytes);
        }
        round.push_back(std::move(range));
      });
  finish_round(false);
}

void Fetcher::verify_held(std::span<const std::shared_ptr<HeldRange>> ranges) {
  std::vector<HeldRange*> unverified;
  for (const auto& range : ranges) {
    if (range->bytes == nullptr && !range->has_failed) unverified.push_back(range.get());
  }
  std::ranges::stable_sort(unverified, {}, &HeldRange::file);
  for (auto first = unverified.begin(), end = first; first != unverified.end(); first = end) {
    end = std::find_if(first, unverified.end(),
                       [&](const HeldRange* range) { return range->file != (*first)->file; });
    verify_held_of_one_file({first, end});
  }
}

/// Several threads may verify one range at once, and all come to the same result.
void Fetcher::verify_held_of_one_file(std::span<HeldRange* const> ranges) {
  const Block::File& file = ranges[0]->block->file_;
  std::vector<Piece> pieces;
  std::vector<std::size_t> first_pieces;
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
  std::vector<std::uint64_t> checksums(pieces.size());
  const auto passes = [](const auto& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      if (is_cancellation(error)) throw;
      return false;
    }
  };
  const bool has_checksums =
      pieces.empty() || passes([&] { look_up_checksums(pieces, checksums.data()); });
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    CancelScope::check();
    HeldRange& range = *ranges[i];
    const auto wait_and_verify = [&] {
      const std::byte* const bytes = range.read->wait();
      if (range.bytes != nullptr) return;
      Fetcher verifier;
      for (std::size_t k = first_pieces[i]; k < first_pieces[i + 1]; ++k) {
        pieces[k].bytes = bytes + ((k - first_pieces[i]) << file.piece_shift);
        pieces[k].checksum = reinterpret_cast<const std::byte*>(&checksums[k]);
        verifier.verify(pieces[k]);
      }
      verifier.verify({});
      if (range.is_to_be_kept) range.file->keep(range.first, {bytes, range.end - range.first});
      range.bytes.store(bytes, std::memory_order_release);
    };
    if (!has_checksums || !passes(wait_and_verify)) range.has_failed = true;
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
  std::uint64_t wanted_bytes = 0;
  for (const auto& [range, requests] : runs) {
    read_bytes += aligned_to_16(range.end - range.first);
    for (const Request& request : requests) wanted_bytes += aligned_to_16(request.size_bytes);
  }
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
    if (is_cancellation(error)) throw;
    // One range at a time, to find the one at fault.
    for (const Run& run : runs) {
      for (const Request& request : run.requests) {
        failed_label_ = request.label;
        source.read(request.first, {buffer.mutable_data(), request.end - request.first});
      }
    }
    throw;
  }
  if (runs[0].requests[0].block->file_.verify) verify_read(runs, reads);

  // Whole pieces can take far more memory than the small samples in them, which are then copied.
  const bool copies = wanted_bytes < read_bytes / 2;
  buffers_.push_back(copies ? Array::allocate(DType::uint8, wanted_bytes + kBytesAfterBlocks)
                            : std::exchange(buffer, Array()));
  room = buffers_.back().mutable_data();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (const Request& request : runs[i].requests) {
      *request.bytes = reads[i].into.data() + (request.offset - reads[i].offset);
      if (!copies) continue;
      std::copy_n(*request.bytes, request.size_bytes, room);
      *request.bytes = std::exchange(room, room + aligned_to_16(request.size_bytes));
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
  look_up_checksums(pieces, checksums.data());
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    pieces[i].checksum = reinterpret_cast<const std::byte*>(&checksums[i]);
    verify(pieces[i]);
  }
  verify({});
}

/// The stored checksums of some pieces of one file, from the cache or else from the file.
void Fetcher::look_up_checksums(std::span<const Piece> pieces, std::uint64_t* checksums) {
  const Block& any = *pieces[0].block;
  std::vector<std::size_t> missing;
  HeldRangeList found;
  {
    HeldRanges::Search search(found);
    const HeldRange* page = nullptr;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const std::uint64_t at = pieces[i].block->table_offset_ + pieces[i].number * kChecksumBytes;
      if (page == nullptr || at < page->first || at + kChecksumBytes > page->end) {
        page = search.find(*any.file_.held, at, at + kChecksumBytes);
      }
      if (page == nullptr || page->read) {
        missing.push_back(i);
      } else {
        std::memcpy(&checksums[i], page->bytes + (at - page->first), kChecksumBytes);
      }
    }
  }
  if (missing.empty()) return;
  if (any.is_uncached()) {
    const std::uint64_t wide_pages =
        any.source().size_bytes() / kPieceBytes * kChecksumBytes / kWideKeptBytes + 1;
    try {
      if (std::min<std::uint64_t>(missing.size(), wide_pages) <= wide_reads_with_room()) {
        return read_checksums(pieces, missing, kWideKeptBytes, checksums);
      }
    } catch (const Error& error) {
      // An unreadable sector must cost only the pieces whose checksums lie near it.
      if (is_cancellation(error)) throw;
    }
  }
  read_checksums(pieces, missing, kPieceBytes, checksums);
}

/// Reads and keeps the pages of the tables that hold the checksums of the `missing` pieces.
void Fetcher::read_checksums(std::span<const Piece> pieces, std::span<const std::size_t> missing,
                             std::uint64_t page_bytes, std::uint64_t* checksums) {
  const std::uint64_t per_page = page_bytes / kChecksumBytes;
  std::map<std::uint64_t, std::vector<std::uint64_t>> pages;  // By their offsets in the file.
  const auto page_of = [&](const Piece& piece) -> std::vector<std::uint64_t>& {
    const std::uint64_t first = piece.number / per_page * per_page;
    const std::uint64_t offset = piece.block->table_offset_ + first * kChecksumBytes;
    return pages.try_emplace(offset, std::min(per_page, piece.block->piece_count() - first))
        .first->second;
  };
  for (const std::size_t i : missing) page_of(pieces[i]);
  std::vector<Source::Read> reads;
  reads.reserve(pages.size());
  for (auto& [offset, page] : pages)
    reads.push_back({offset, std::as_writable_bytes(std::span(page))});

  // The checksums of a file that was written over would pass its bytes, so the header is read
  // again, after them.
  const Block::File& file = pieces[0].block->file_;
  Header header;
  file.source->read(reads);
  file.source->read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.digest != file.header->digest) {
    fail(ErrorCode::corrupt, {.file = file.source->name()},
         "the file was changed after it was opened");
  }
  for (const std::size_t i : missing)
    checksums[i] = page_of(pieces[i])[pieces[i].number % per_page];
  for (const auto& [offset, bytes] : reads) file.held->keep(offset, bytes);
}

}  // namespace spmap::detail
