#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "io/source.hpp"
#include "layout/metadata.hpp"

namespace spmap::detail {

class Staging;

/// A range of a Source.
struct ByteRange {
  const Source* source;
  std::uint64_t first;
  std::uint64_t end;
};

/// One block of an open file. It verifies each mapped piece the first time that it is touched.
/// Ranges must lie within the block, and errors do not name the file.
class BlockReader {
 public:
  struct Setup {
    const Source* source;
    BlockInfo info;
    std::uint64_t table_offset;
    unsigned piece_shift;
    /// One bit for each piece, or null if reads are not verified.
    std::uint64_t* verified_bits;
  };
  explicit BlockReader(const Setup& setup);

  std::uint64_t size_bytes() const noexcept { return setup_.info.size_bytes; }
  const Source& source() const noexcept { return *setup_.source; }
  std::uint64_t file_offset() const noexcept { return setup_.info.offset; }
  /// Unverified; null with pread.
  const std::byte* data() const noexcept { return data_; }

  /// The verified bytes, in the mapping or else in `staging`. 64 more may be read after them.
  const std::byte* read(std::uint64_t offset, std::uint64_t size_bytes, Staging& staging) const {
    if (is_settled()) return data_ + offset;
    return read_checked(offset, size_bytes, staging);
  }

  /// Whether read() has nothing left to do but return the mapping.
  bool is_settled() const noexcept {
    return unverified_pieces_.load(std::memory_order_relaxed) == 0;
  }

  /// The pieces that hold a range of the block, as a range of the file.
  ByteRange pieces_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept;
  /// The checksums that a read of that range may need; empty if none.
  ByteRange checksums_of(std::uint64_t offset, std::uint64_t size_bytes) const noexcept;

  /// Verifies a mapped range whatever the options, skipping pieces that are known to be whole.
  void verify(std::uint64_t offset, std::uint64_t size_bytes) const;
  /// Whether the checksum table has the hash that the metadata gives.
  bool table_is_whole() const;

 private:
  friend class PieceVerifier;
  friend class Staging;

  const std::byte* read_checked(std::uint64_t offset, std::uint64_t size_bytes,
                                Staging& staging) const;
  std::uint64_t piece_size(std::uint64_t piece) const noexcept;
  void verify_piece(std::uint64_t piece, const std::byte* bytes, const std::byte* stored,
                    const std::byte* upcoming = nullptr) const;
  bool is_verified(std::uint64_t piece) const noexcept {
    if (setup_.verified_bits == nullptr) return false;
    const std::atomic_ref word(setup_.verified_bits[piece / 64]);
    return (word.load(std::memory_order_relaxed) >> (piece % 64) & 1) != 0;
  }
  void mark_verified(std::uint64_t piece) const noexcept;

  const std::byte* data_;
  // Never 0 with pread, so that one test guards the fast path.
  mutable std::atomic<std::uint64_t> unverified_pieces_;
  Setup setup_;
};

}  // namespace spmap::detail
