#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "codec/packed.hpp"
#include "read/file_reader.hpp"

namespace spmap::detail {

/// Plain samples of one form, which may each be read 64 bytes past their end.
struct PlainRows {
  Form form;
  std::span<const Record> values;
  const std::byte* const* indices;  ///< One for each sample, unless the form has none.
  /// Sample i goes to units `starts[i]` to `starts[i + 1]` of the target.
  const std::int64_t* starts;
  std::size_t unit_bytes;
};

/// Copies the samples, prefetching ahead. It may write kDecodeSlackEntries past the last, or 32
/// bytes if there are no indices. False if an index is out of range.
bool copy_rows(const PlainRows& rows, const DecodeTarget& target) noexcept;

}  // namespace spmap::detail
