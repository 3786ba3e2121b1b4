#include "read/fetch.hpp"

#include <array>
#include <cstring>
#include <memory>

#include "core/fail.hpp"
#include "core/prefetch.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

/// The most that is read before it is verified and put away, so that it is still in the CPU's
/// cache.
constexpr std::uint64_t kRoundBytes = 512 << 10;
constexpr std::uint64_t kChecksumBytes = sizeof(std::uint64_t);

/// Pages of checksum tables, so that a sample from a source without a mapping costs one read, not
/// two. It holds at most 32 MiB for the whole process, which covers 16 GiB of data. Use it under
/// its process mutex.
class ChecksumCache {
 public:
  static constexpr std::uint64_t kPageChecksums = 512;
  struct Page {
    std::uint64_t key = 0;
    std::array<std::uint64_t, kPageChecksums> checksums{};
  };

  /// The first of `pages` keys that nothing else has. They are consecutive, so pages displace each
  /// other only once more keys than slots have been given out.
  static std::uint64_t reserve_keys(std::uint64_t pages) {
    static std::atomic<std::uint64_t> next_key = 0;
    return next_key.fetch_add(pages);
  }
  /// The slot in which the page with this key is, if anywhere.
  static std::unique_ptr<Page>& slot_for(std::uint64_t key) {
    constexpr std::size_t kSlots = 8192;
    static auto* const slots = new std::array<std::unique_ptr<Page>, kSlots>();
    return (*slots)[key % kSlots];
  }
};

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
      table_offset_(table_offset) {
  if (mapped_ != nullptr) {
    unready_pieces_ = file.verify ? piece_count() : 0;
  } else {
    first_table_page_ =
        ChecksumCache::reserve_keys(piece_count() / ChecksumCache::kPageChecksums + 1);
  }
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
  reads_.push_back({block.pieces_of(offset, size_bytes), &block, block.info_.offset + offset,
                    size_bytes, &bytes, label});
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
  } catch (const Error&) {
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
  using Page = ChecksumCache::Page;
  constexpr std::uint64_t kPerPage = ChecksumCache::kPageChecksums;
  std::vector<std::unique_ptr<Page>> missing;
  std::vector<Source::Read> reads;
  std::vector<std::pair<std::uint64_t*, const std::uint64_t*>> to_copy_after_reading;
  std::unique_lock lock(process_mutex<ChecksumCache>());
  for (const Piece& piece : pieces) {
    const Block& block = *piece.block;
    const std::uint64_t key = block.first_table_page_ + piece.number / kPerPage;
    if (const Page* page = ChecksumCache::slot_for(key).get(); page && page->key == key) {
      *checksums++ = page->checksums[piece.number % kPerPage];
      continue;
    }
    if (missing.empty() || missing.back()->key != key) {
      missing.push_back(std::make_unique<Page>(Page{key}));
      const std::uint64_t first = piece.number / kPerPage * kPerPage;
      const std::span room(missing.back()->checksums.data(),
                           std::min(kPerPage, block.piece_count() - first));
      reads.push_back({block.table_offset_ + first * kChecksumBytes, std::as_writable_bytes(room)});
    }
    to_copy_after_reading.emplace_back(checksums++,
                                       &missing.back()->checksums[piece.number % kPerPage]);
  }
  lock.unlock();
  if (missing.empty()) return;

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
  for (const auto& [to, from] : to_copy_after_reading) *to = *from;
  lock.lock();
  for (std::unique_ptr<Page>& page : missing) page.swap(ChecksumCache::slot_for(page->key));
}

}  // namespace spmap::detail
