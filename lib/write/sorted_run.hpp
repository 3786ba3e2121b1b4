#pragma once

#include <cstdint>
#include <span>

#include "write/entry_format.hpp"
#include "write/spill.hpp"

namespace spmap::detail {

/// Entries in row order, in memory or spilled, read through a window that moves forward.
class SortedRun {
 public:
  SortedRun(const EntryFormat& format, Array entries)
      : format_(&format), memory_(std::move(entries)), end_(memory_.size()) {}
  SortedRun(const EntryFormat& format, SpillFile& spill, std::span<const std::byte> entries)
      : format_(&format),
        spill_(&spill),
        next_(spill.append(entries)),
        end_(next_ + entries.size()) {}

  const EntryFormat& format() const noexcept { return *format_; }

  /// Reads on until the window has all of `row`, and about `window_bytes`. Returns the first row
  /// that it may not have whole.
  std::int64_t cover(std::int64_t row, std::size_t window_bytes);
  /// Removes the entries of the rows below `row` from the window. They stay valid until cover().
  std::span<const std::byte> take_below(std::int64_t row);

 private:
  void refill(std::size_t window_bytes);
  std::int64_t last_row() const;

  const EntryFormat* format_;
  Array memory_;  // The whole run, or the buffer of its window.
  const SpillFile* spill_ = nullptr;
  std::uint64_t next_ = 0;  // The offset of the first entry after the window.
  std::uint64_t end_;
  std::span<const std::byte> window_;
};

}  // namespace spmap::detail
