#pragma once

#include <atomic>
#include <cstdint>

#include "io/file.hpp"

namespace spmap::detail {

/// A range at the end of a new file, which is about to be written. A file system lets only one
/// thread write to a file at a time, and much of that time goes into finding blocks and pages. This
/// does both beforehand. They are only hints: whatever fails here is left to the write.
class ReservedRange {
 public:
  /// May extend the file to `end`, so all of the range must then be written.
  ReservedRange(const File& file, std::uint64_t first, std::uint64_t end) noexcept;

  /// For a second thread. Puts empty pages into the page cache, from the end of the range
  /// backwards, until it meets the writer, which has come as far as `written_bytes`.
  void allocate_pages(const std::atomic<std::uint64_t>& written_bytes) const noexcept;

 private:
  int descriptor_;
  std::uint64_t reserved_end_ = 0;  // 0 if nothing was reserved.
};

}  // namespace spmap::detail
