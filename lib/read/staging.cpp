#include "read/staging.hpp"

#include <algorithm>

#include "spmap/error.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kWindowCount = 3;  // Pointers, indices and values.
constexpr std::uint64_t kMostReadAheadBytes = 512 << 10;
constexpr std::size_t kStagingChunkBytes = 128 << 10;

}  // namespace

const std::byte* Staging::read(const BlockReader& block, std::uint64_t offset,
                               std::uint64_t size_bytes) {
  std::byte* copy = make_room(size_bytes);
  if (size_bytes == 0) return copy;
  Window& window = window_for(block);
  if (window.block != &block || offset < window.first || offset + size_bytes > window.end) {
    refill(window, block, offset, size_bytes);
  }
  // Only the pieces that are asked for are verified, so that damage beside them does no harm.
  const unsigned shift = block.setup_.piece_shift;
  const std::uint64_t start = offset - window.first;
  const std::uint64_t last = (start + size_bytes - 1) >> shift;
  for (std::uint64_t i = start >> shift; i <= last && !window.checksums.empty(); ++i) {
    if (window.verified[i]) continue;
    block.verify_piece((window.first >> shift) + i, window.bytes.data() + (i << shift),
                       &window.checksums[i * 8]);
    window.verified[i] = true;
  }
  std::copy_n(window.bytes.data() + start, size_bytes, copy);
  return copy;
}

Staging::Window& Staging::window_for(const BlockReader& block) {
  windows_.resize(kWindowCount);
  const auto found = std::ranges::find(windows_, &block, &Window::block);
  return found != windows_.end() ? *found : windows_[next_window_++ % kWindowCount];
}

void Staging::refill(Window& window, const BlockReader& block, std::uint64_t offset,
                     std::uint64_t size_bytes) {
  if (window.block == &block && offset >= window.first && offset <= window.end) {
    const std::uint64_t ahead = std::min(2 * (window.end - window.first), kMostReadAheadBytes);
    try {
      return fill(window, block, offset,
                  std::min(std::max(size_bytes, ahead), block.size_bytes() - offset));
    } catch (const Error&) {
      if (ahead <= size_bytes) throw;  // Else the fault may lie beyond what is asked for.
    }
  }
  fill(window, block, offset, size_bytes);
}

void Staging::fill(Window& window, const BlockReader& block, std::uint64_t offset,
                   std::uint64_t size_bytes) {
  window.block = nullptr;  // Until the reads have succeeded.
  const ByteRange pieces = block.pieces_of(offset, size_bytes);
  const ByteRange checksums = block.checksums_of(offset, size_bytes);
  window.bytes.reallocate(DType::uint8, pieces.end - pieces.first);
  window.checksums.resize(checksums.end - checksums.first);
  window.verified.assign(window.checksums.size() / 8, false);
  pieces.source->read(pieces.first, {window.bytes.mutable_data(), window.bytes.size()});
  pieces.source->read(checksums.first, window.checksums);
  window.first = pieces.first - block.setup_.info.offset;
  window.end = pieces.end - block.setup_.info.offset;
  window.block = &block;
}

std::byte* Staging::make_room(std::size_t size_bytes) {
  const std::size_t needed = size_bytes + kBytesAfterBlocks;
  if (chunks_.empty() || chunk_used_bytes_ + needed > chunks_.back().size()) {
    chunks_.push_back(Array::allocate(DType::uint8, std::max(needed, kStagingChunkBytes)));
    chunk_used_bytes_ = 0;
  }
  std::byte* room = chunks_.back().mutable_data() + chunk_used_bytes_;
  chunk_used_bytes_ += (size_bytes + 15) / 16 * 16;
  return room;
}

}  // namespace spmap::detail
