#pragma once

#include <cstdint>
#include <functional>

#include "loader/schedule.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// The page cache of one dataset, as the read-ahead sees it; see dataset/prefetcher.hpp. Tests put
/// a model in its place.
struct PageCache {
  std::int64_t samples = 0;
  std::uint64_t size_bytes = 0;
  std::function<std::uint64_t()> room_bytes;
  std::function<bool()> is_cold;
  std::function<void(Rows rows)> fetch_rows;
  std::function<void(Interval range)> fetch_pointers;
  std::function<void(Interval range)> fetch_range;
  std::function<void(Interval range)> prepare_range;
  std::function<void(Interval range, bool evict)> release_range;

  /// Half of the room is left for whatever else the machine needs.
  bool fits_in_memory() const { return size_bytes <= room_bytes() / 2; }
};

PageCache page_cache_of(const Dataset& data);

}  // namespace spmap::detail
