#pragma once

// What a write sets aside until its end, so that its memory stays bounded. SpillFile holds the
// bytes; DeferredArray and BatchSpool keep the arrays of a block, and whole batches, in one.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/private_api.hpp"
#include "io/file.hpp"
#include "spmap/array.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

/// Bytes that are appended and read back. The latest few stay in memory; the rest go to a file
/// beside the target that has no name, and so vanishes even if the process is killed.
class SPMAP_PRIVATE_API SpillFile {
 public:
  /// With an empty `target`, everything stays in memory.
  explicit SpillFile(std::filesystem::path target) : target_(std::move(target)) {}

  /// Returns the offset of `bytes`.
  std::uint64_t append(std::span<const std::byte> bytes);
  void read(std::uint64_t offset, std::span<std::byte> into) const;
  std::uint64_t size_bytes() const noexcept { return written_bytes_ + tail_.size(); }

 private:
  std::filesystem::path target_;
  std::optional<File> file_;
  std::uint64_t written_bytes_ = 0;
  std::vector<std::byte> tail_;
};

/// The content of a block whose turn in the file has not come yet.
class DeferredArray {
 public:
  /// Copies are collected up to `buffer_bytes`, then go to `spill`, which must outlive this.
  DeferredArray(SpillFile& spill, std::size_t buffer_bytes)
      : spill_(&spill), buffer_bytes_(buffer_bytes) {}

  void append_copy(DType dtype, std::span<const std::byte> bytes);
  /// `bytes` must stay as they are until drain().
  void append_borrowed(DType dtype, std::span<const std::byte> bytes);

  /// Passes on all that was appended, cast to `dtype`, and forgets it.
  void drain(DType dtype, const std::function<void(std::span<const std::byte>)>& take);

 private:
  struct Segment {
    DType dtype;
    const std::byte* borrowed;  // Null if it is in the spill file.
    std::uint64_t spill_offset;
    std::uint64_t size_bytes;
  };

  void add_segment(const Segment& segment);
  void spill_buffer();

  SpillFile* spill_;
  std::size_t buffer_bytes_;
  std::vector<Segment> segments_;
  std::vector<std::byte> buffer_;
  DType buffer_dtype_ = DType::uint8;
};

/// A queue of batches on disk, kept raw and unchecked, for input that can be encoded only once its
/// end has been seen.
class SPMAP_PRIVATE_API BatchSpool {
 public:
  explicit BatchSpool(const std::filesystem::path& target) : spill_(target) {}

  void push(const Batch& batch);
  /// The oldest batch, in writable arrays of its own. False if there is none.
  bool pop(Batch& batch);

 private:
  SpillFile spill_;
  std::uint64_t read_offset_ = 0;
};

}  // namespace spmap::detail
