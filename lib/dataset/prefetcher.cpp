#include "dataset/prefetcher.hpp"

#include <algorithm>

#include "core/system_limits.hpp"
#include "dataset/view.hpp"
#include "io/mapping.hpp"
#include "read/staging.hpp"

namespace spmap::detail {
namespace {

/// Calls `hint(reader, first, last)` for each stretch of a file that holds some of the samples.
template <class Hint>
void hint_range(const Dataset& data, std::int64_t first, std::int64_t last,
                const Hint& hint) noexcept {
  // A subset's gaps this small cost less to read than to leave out.
  constexpr std::int64_t kBridgedSamples = 16;
  try {
    const View& view = ViewAccess::view(data);
    view.check_range(first, last);
    std::vector<std::pair<std::int64_t, std::int64_t>> runs;
    view.rows.slice(first, last).for_each_run([&](std::int64_t begin, std::int64_t end) {
      if (!runs.empty() && begin >= runs.back().second &&
          begin - runs.back().second <= kBridgedSamples) {
        runs.back().second = end;
      } else {
        runs.emplace_back(begin, end);
      }
    });
    for (const ViewField& field : view.fields) {
      for (const auto& [begin, end] : runs) view.set->for_each_part(field.stored, begin, end, hint);
    }
  } catch (const std::exception&) {
    return;  // The read that follows reports it.
  }
}

void prepare_sample_range(const FieldReader& field, std::int64_t first, std::int64_t last) {
  const auto prepare = [](const BlockReader* block, std::uint64_t unit_bytes, Extent extent) {
    if (block == nullptr) return;
    const std::uint64_t offset = extent.first * unit_bytes;
    const std::uint64_t size_bytes = extent.size * unit_bytes;
    map_ahead(block->data() + offset, size_bytes);
    const ByteRange checksums = block->checksums_of(offset, size_bytes);
    if (checksums.first != checksums.end) block->verify(offset, size_bytes);
  };
  if (field.source->data() == nullptr || !field.source->is_file()) return;
  prepare(field.pointers, field.pointer_bytes,
          {static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(last - first + 1)});
  Staging unused;
  const Extent extent = field.extent_of(first, last, unused);
  prepare(field.indices, field.index_bytes, extent);
  prepare(field.values, field.unit_bytes, extent);
}

}  // namespace

bool Prefetcher::is_cold() const noexcept {
  const View& view = ViewAccess::view(data_);
  return std::ranges::any_of(view.fields, [&](const ViewField& field) {
    return view.set->cold_watch(field.stored).is_cold();
  });
}

void Prefetcher::fetch_rows(Rows rows) const noexcept {
  try {
    const View& view = ViewAccess::view(data_);
    view.check_rows(rows);
    const LocatedRows located(view, rows);
    for (const ViewField& field : view.fields) {
      ColdWatch& watch = view.set->cold_watch(field.stored);
      if (watch.is_cold()) watch.fetch_ahead(located.samples_of(field));
    }
  } catch (const std::exception&) {
    return;  // The read that follows reports it.
  }
}

void Prefetcher::fetch_pointers(std::int64_t first, std::int64_t last) const noexcept {
  hint_range(data_, first, last, fetch_pointer_range);
}

void Prefetcher::fetch(std::int64_t first, std::int64_t last) const noexcept {
  hint_range(data_, first, last, fetch_sample_range);
}

void Prefetcher::prepare(std::int64_t first, std::int64_t last) const noexcept {
  hint_range(data_, first, last, prepare_sample_range);
}

void Prefetcher::release(std::int64_t first, std::int64_t last, bool evict) const noexcept {
  hint_range(data_, first, last,
             [evict](const FieldReader& field, std::int64_t begin, std::int64_t end) {
               release_sample_range(field, begin, end, evict);
             });
}

std::uint64_t Prefetcher::size_bytes() const noexcept {
  std::uint64_t size_bytes = 0;
  for (const Field& field : data_.fields()) size_bytes += field.size_bytes();
  return size_bytes;
}

bool Prefetcher::fits_in_memory() const { return size_bytes() <= available_memory_bytes() / 2; }

std::uint64_t mean_plain_sample_bytes(const Dataset& data) noexcept {
  const View& view = ViewAccess::view(data);
  __uint128_t total_bytes = 0;
  for (const ViewField& field : view.fields) {
    const std::size_t index_bytes = field.schema.kind == FieldKind::sparse ? 4 : 0;
    total_bytes += static_cast<__uint128_t>(view.stored(field).info.entries) *
                   (size_of(field.schema.dtype) + index_bytes);
  }
  const auto samples = static_cast<std::uint64_t>(std::max<std::int64_t>(view.set->samples(), 1));
  return static_cast<std::uint64_t>(std::clamp<__uint128_t>(total_bytes / samples, 1, UINT64_MAX));
}

}  // namespace spmap::detail
