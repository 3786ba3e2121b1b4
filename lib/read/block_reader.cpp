#include "read/block_reader.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/fail.hpp"
#include "read/piece_verifier.hpp"
#include "read/staging.hpp"

namespace spmap::detail {
namespace {

std::uint64_t pieces_to_verify(const BlockReader::Setup& setup) {
  if (setup.source->data() == nullptr) return 1;
  if (setup.verified_bits == nullptr || setup.info.size_bytes == 0) return 0;
  return ((setup.info.size_bytes - 1) >> setup.piece_shift) + 1;
}

}  // namespace

BlockReader::BlockReader(const Setup& setup)
    : data_(setup.source->data() == nullptr ? nullptr : setup.source->data() + setup.info.offset),
      unverified_pieces_(pieces_to_verify(setup)),
      setup_(setup) {}

const std::byte* BlockReader::read_checked(std::uint64_t offset, std::uint64_t size_bytes,
                                           Staging& staging) const {
  if (data_ == nullptr) return staging.read(*this, offset, size_bytes);
  verify(offset, size_bytes);
  return data_ + offset;
}

void BlockReader::verify(std::uint64_t offset, std::uint64_t size_bytes) const {
  PieceVerifier verifier;
  verifier.add(*this, offset, size_bytes);
  verifier.finish();
}

void BlockReader::mark_verified(std::uint64_t piece) const noexcept {
  if (setup_.verified_bits == nullptr) return;
  const std::atomic_ref word(setup_.verified_bits[piece / 64]);
  const std::uint64_t bit = std::uint64_t{1} << (piece % 64);
  if ((word.fetch_or(bit, std::memory_order_relaxed) & bit) == 0) {
    unverified_pieces_.fetch_sub(1, std::memory_order_relaxed);
  }
}

std::uint64_t BlockReader::piece_size(std::uint64_t piece) const noexcept {
  return std::min(std::uint64_t{1} << setup_.piece_shift,
                  size_bytes() - (piece << setup_.piece_shift));
}

void BlockReader::verify_piece(std::uint64_t piece, const std::byte* bytes, const std::byte* stored,
                               const std::byte* upcoming) const {
  const std::uint64_t found = checksum({bytes, piece_size(piece)}, upcoming);
  if (std::memcmp(&found, stored, sizeof found) == 0) return;
  const std::uint64_t first = setup_.info.offset + (piece << setup_.piece_shift);
  fail(ErrorCode::corrupt, "the checksum of bytes {} to {} does not match", first,
       first + piece_size(piece) - 1);
}

ByteRange BlockReader::pieces_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept {
  if (size_bytes == 0) return {setup_.source, 0, 0};
  const unsigned shift = setup_.piece_shift;
  const std::uint64_t last = (offset + size_bytes - 1) >> shift;
  return {setup_.source, setup_.info.offset + (offset >> shift << shift),
          setup_.info.offset + (last << shift) + piece_size(last)};
}

ByteRange BlockReader::checksums_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept {
  if (size_bytes == 0 || setup_.verified_bits == nullptr ||
      unverified_pieces_.load(std::memory_order_relaxed) == 0) {
    return {setup_.source, 0, 0};
  }
  return {setup_.source, setup_.table_offset + (offset >> setup_.piece_shift) * 8,
          setup_.table_offset + (((offset + size_bytes - 1) >> setup_.piece_shift) + 1) * 8};
}

bool BlockReader::table_is_whole() const {
  const std::uint64_t piece_bytes = std::uint64_t{1} << setup_.piece_shift;
  const std::uint64_t table_bytes = (size_bytes() + piece_bytes - 1) / piece_bytes * 8;
  RunningChecksum hash;
  std::vector<std::byte> part;
  for (std::uint64_t done = 0; done < table_bytes; done += part.size()) {
    part.resize(std::min<std::uint64_t>(table_bytes - done, 1 << 20));
    setup_.source->read(setup_.table_offset + done, part);
    hash.add(part);
  }
  return hash.finish() == setup_.info.table_hash;
}

}  // namespace spmap::detail
