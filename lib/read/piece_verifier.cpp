#include "read/piece_verifier.hpp"

#include <algorithm>

#include "core/prefetch.hpp"

namespace spmap::detail {

const std::byte* PieceVerifier::Piece::bytes() const noexcept {
  return block->data() + (number << block->setup_.piece_shift);
}

const std::byte* PieceVerifier::Piece::stored_checksum() const noexcept {
  return block->source().data() + block->setup_.table_offset + number * 8;
}

void PieceVerifier::move_on_to(const Piece& next) {
  if (next.block == waiting_.block && next.number == waiting_.number) return;
  prefetch(next.stored_checksum());
  if (waiting_.block != nullptr) {
    verify_waiting(next.bytes());
  } else {
    const std::uint64_t size_bytes = std::min(next.block->piece_size(next.number), kPieceBytes);
    for (std::uint64_t line = 0; line < size_bytes; line += kLineBytes) {
      prefetch(next.bytes() + line);
    }
  }
  waiting_ = next;
}

void PieceVerifier::finish() {
  if (waiting_.block != nullptr) verify_waiting(nullptr);
  waiting_ = {};
}

void PieceVerifier::verify_waiting(const std::byte* upcoming) const {
  waiting_.block->verify_piece(waiting_.number, waiting_.bytes(), waiting_.stored_checksum(),
                               upcoming);
  waiting_.block->mark_verified(waiting_.number);
}

}  // namespace spmap::detail
