#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "read/block_reader.hpp"
#include "spmap/array.hpp"

namespace spmap::detail {

/// What the pread backend has in place of a mapping: verified copies of the bytes of one batch.
/// They stay valid while it lives. Unused, it costs nothing.
class Staging {
 public:
  const std::byte* read(const BlockReader& block, std::uint64_t offset, std::uint64_t size_bytes);

 private:
  /// The pieces that were last read from a block, for samples that lie side by side.
  struct Window {
    const BlockReader* block = nullptr;
    std::uint64_t first = 0;  // Offsets in the block.
    std::uint64_t end = 0;
    Array bytes;
    std::vector<std::byte> checksums;
    std::vector<bool> verified;
  };

  Window& window_for(const BlockReader& block);
  /// Reads ahead if the range follows the window.
  static void refill(Window& window, const BlockReader& block, std::uint64_t offset,
                     std::uint64_t size_bytes);
  static void fill(Window& window, const BlockReader& block, std::uint64_t offset,
                   std::uint64_t size_bytes);
  std::byte* make_room(std::size_t size_bytes);

  std::vector<Window> windows_;
  std::size_t next_window_ = 0;
  std::vector<Array> chunks_;
  std::size_t chunk_used_bytes_ = 0;
};

}  // namespace spmap::detail
