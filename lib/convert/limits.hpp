#pragma once

// What importers refuse, so that no small input can cost much memory, disk or time.
// docs/formats.md states these numbers.

#include <cstddef>
#include <cstdint>

#include "core/fail.hpp"

namespace spmap::detail {

inline constexpr std::size_t kMaxLineBytes = std::size_t{64} << 20;
/// Of a quoted cell that holds line breaks. A stray quote is looked past only this far.
inline constexpr std::size_t kMaxBrokenCellBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxTableColumns = std::size_t{1} << 23;
inline constexpr std::size_t kMaxCategories = std::size_t{1} << 20;

/// Every sample takes a row pointer on disk, so their number must bear a relation to the entries.
inline constexpr std::int64_t kFreeSamples = 100'000'000;
inline constexpr std::int64_t kSamplesPerEntry = 1000;

constexpr bool is_in_proportion(std::int64_t samples, std::int64_t entries) {
  return samples <= kFreeSamples || (samples - kFreeSamples - 1) / kSamplesPerEntry < entries;
}

/// An error (format) unless is_in_proportion().
inline void require_proportion(std::int64_t samples, std::int64_t entries,
                               std::string_view advice = "") {
  if (is_in_proportion(samples, entries)) return;
  fail(ErrorCode::format,
       "{} rows are out of all proportion to {} entries; the limit is {} rows, and {} more for "
       "each entry{}",
       samples, entries, kFreeSamples, kSamplesPerEntry, advice);
}

}  // namespace spmap::detail
