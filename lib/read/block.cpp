#include "read/block.hpp"

#include <cstring>
#include <map>

#include "core/fail.hpp"

namespace spmap::detail {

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
  constexpr std::uint64_t kStepBytes = 512 << 10;
  RunningChecksum hash;
  std::vector<std::byte> part;
  for (std::uint64_t done = 0; done < table_bytes; done += part.size()) {
    part.resize(std::min(table_bytes - done, kStepBytes));
    source().read(table_offset_ + done, part);
    hash.add(part);
  }
  return hash.finish() == info_.table_hash;
}

std::vector<std::size_t> Block::find_checksums(std::span<const Piece> pieces,
                                               std::uint64_t* checksums) {
  std::vector<std::size_t> missing;
  HeldRangeList found;
  {
    HeldRanges::Search search(found);
    const HeldRange* page = nullptr;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const std::uint64_t at = pieces[i].block->table_offset_ + pieces[i].number * kChecksumBytes;
      if (page == nullptr || at < page->first || at + kChecksumBytes > page->end) {
        page = search.find(*pieces[i].block->file_.held, at, at + kChecksumBytes);
      }
      if (page == nullptr || page->read) {
        missing.push_back(i);
      } else {
        std::memcpy(&checksums[i], page->bytes + (at - page->first), kChecksumBytes);
      }
    }
  }
  return missing;
}

void Block::read_checksums(std::span<const Piece> pieces, std::span<const std::size_t> missing,
                           std::uint64_t* checksums) {
  if (missing.empty()) return;
  const Source& source = pieces[0].block->source();
  if (source.is_uncached()) {
    const std::uint64_t table_bytes = source.size_bytes() / kPieceBytes * kChecksumBytes;
    const std::uint64_t wide_pages =
        std::min<std::uint64_t>(missing.size(), table_bytes / kWideKeptBytes + 1);
    try {
      if (wide_pages <= HeldRanges::wide_reads_with_room() &&
          source.may_read_spare(std::min(table_bytes, wide_pages * kWideKeptBytes))) {
        return read_table_pages(pieces, missing, kWideKeptBytes, checksums);
      }
    } catch (const Error& error) {
      // An unreadable sector must cost only the pieces whose checksums lie near it.
      if (!concerns_data(error)) throw;
    }
  }
  read_table_pages(pieces, missing, kPieceBytes, checksums);
}

/// Reads and keeps the pages of the tables that hold the checksums of the `missing` pieces.
void Block::read_table_pages(std::span<const Piece> pieces, std::span<const std::size_t> missing,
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
  // again, after them. A remote source has done so before it cached them, and answers at once.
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
