#pragma once

// The outer layout of a new file: a header, blocks one after another, the checksums of their
// pieces, and the metadata. It knows nothing of what the blocks hold.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "io/file.hpp"
#include "layout/metadata.hpp"
#include "write/spill.hpp"

namespace spmap::detail {

class BlockWriter {
 public:
  /// Writes to `file`, or if that is null to memory, for take_bytes(). The checksums wait in
  /// `spill`. Both must outlive this object. With `will_sync`, the disk starts on the bytes while
  /// more are written.
  BlockWriter(const File* file, SpillFile& spill, bool will_sync, int threads);

  std::uint64_t size_bytes() const noexcept { return written_bytes_ + buffer_.size(); }
  /// Adds to the block under way.
  void append(std::span<const std::byte> bytes);
  BlockNumber end_block();
  /// Writes a block for each list that is not empty, and notes it in `field`.
  void add_names(const FieldNames& names, FieldInfo& field);
  /// The same for the bytes of encode_column_data().
  void add_column_data(const Array& block, FieldInfo& field);

  /// Fills in where the blocks and tables of `metadata` lie, and ends the file.
  Header finish(Metadata& metadata);
  std::vector<std::byte> take_bytes() noexcept { return std::move(buffer_); }

 private:
  void add_pieces(std::span<const std::byte> bytes);
  void output(std::span<const std::byte> bytes);
  void write_stride(std::span<const std::byte> bytes);
  void pad_to(std::uint64_t alignment);

  const File* file_;
  bool will_sync_;
  int threads_;
  std::atomic<std::uint64_t> written_bytes_ = 0;  // A helping thread reads it.
  std::vector<std::byte> buffer_;                 // What follows the bytes that are written.

  std::vector<BlockInfo> blocks_;
  BlockInfo block_;                       // The one under way.
  std::vector<std::byte> partial_piece_;  // Its last bytes, which are not yet hashed or output.
  std::vector<std::uint64_t> checksums_;
  RunningChecksum table_hash_;
  DeferredArray tables_;
};

}  // namespace spmap::detail
