#include "loader/page_cache.hpp"

#include "core/system_limits.hpp"
#include "dataset/prefetcher.hpp"

namespace spmap::detail {

PageCache page_cache_of(const Dataset& data) {
  const Prefetcher hints(data);
  return {data.size(),
          hints.size_bytes(),
          [] { return available_memory_bytes(); },
          [hints] { return hints.is_cold(); },
          [hints](Rows rows) { hints.fetch_rows(rows); },
          [hints](Interval range) { hints.fetch_pointers(range.first, range.last); },
          [hints](Interval range) { hints.fetch(range.first, range.last); },
          [hints](Interval range) { hints.prepare(range.first, range.last); },
          [hints](Interval range, bool evict) { hints.release(range.first, range.last, evict); }};
}

}  // namespace spmap::detail
