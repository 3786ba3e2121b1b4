#pragma once

#include <cstddef>
#include <cstdint>

#include "read/block_reader.hpp"

namespace spmap::detail {

/// Verifies the mapped pieces that are not yet known to be whole. It stays one piece behind, and
/// prefetches the next while it hashes, since a piece takes longer to arrive than to hash.
/// Errors do not name the file.
class PieceVerifier {
 public:
  /// The range is verified only once finish() has returned.
  void add(const BlockReader& block, std::uint64_t offset, std::uint64_t size_bytes,
           std::size_t label = 0) {
    if (size_bytes == 0) return;
    const unsigned shift = block.setup_.piece_shift;
    const std::uint64_t last = (offset + size_bytes - 1) >> shift;
    for (std::uint64_t number = offset >> shift; number <= last; ++number) {
      if (!block.is_verified(number)) move_on_to({&block, number, label});
    }
  }
  void finish();

  /// After an error, the label of the first range that has the damaged piece.
  std::size_t failed_label() const noexcept { return waiting_.label; }

 private:
  struct Piece {
    const BlockReader* block = nullptr;
    std::uint64_t number = 0;
    std::size_t label = 0;

    const std::byte* bytes() const noexcept;
    const std::byte* stored_checksum() const noexcept;
  };

  void move_on_to(const Piece& next);
  void verify_waiting(const std::byte* upcoming) const;

  Piece waiting_;
};

}  // namespace spmap::detail
