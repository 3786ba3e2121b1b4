#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "layout/metadata.hpp"
#include "write/output.hpp"
#include "write/spill.hpp"

namespace spmap::detail {

/// Lays out a file: blocks one after another, then their checksums, the metadata and the header.
class BlockWriter {
 public:
  BlockWriter(Output& output, SpillFile& spill, int threads);

  std::uint64_t size_bytes() const noexcept { return output_.size_bytes(); }
  /// Adds to the block under way.
  void append(std::span<const std::byte> bytes);
  BlockNumber end_block();
  /// Writes a block for each list that is not empty, and notes it in `field`.
  void add_names(const FieldNames& names, FieldInfo& field);

  /// Fills in where the blocks and tables of `metadata` lie, and ends the file.
  Header finish(Metadata& metadata);

 private:
  void write_pieces(std::span<const std::byte> bytes);

  Output& output_;
  int threads_;
  std::vector<BlockInfo> blocks_;
  BlockInfo block_;
  std::vector<std::byte> partial_piece_;
  std::vector<std::uint64_t> checksums_;
  RunningChecksum table_hash_;
  DeferredArray tables_;
};

}  // namespace spmap::detail
