#pragma once

// The inside of the scan, for the library's own passes over all samples. Most use spmap/scan.hpp.

#include <functional>
#include <string_view>

#include "core/private_api.hpp"
#include "dataset/view.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {

using ChunkFinish = std::function<void()>;

/// Works on samples `first` to `end`, on any thread, and may keep its arrays in `batch`. It returns
/// what is then to be done in order, or, for more than one sample, nothing to get smaller ranges.
using RangeWorker = std::function<ChunkFinish(std::int64_t first, std::int64_t end, Batch& batch)>;

/// The one loop over all samples. It cuts them into ranges by their sizes, runs `work` on the pool,
/// and finishes the ranges in order on the calling thread. If `reads_entries`, it also has each
/// range fetched ahead and released behind.
void scan_ranges(const Dataset& data, const RangeWorker& work, const ScanOptions& options,
                 bool reads_entries = true);

/// Gathers a range of every field. False if its packed samples turn out too large for one chunk.
bool gather_chunk(const View& view, std::int64_t first, std::int64_t end,
                  const ScanOptions& options, Batch& batch);

/// How far the samples from `first` go until they take about `size_bytes` in a batch: at least one
/// sample, and at most to `end`.
SPMAP_PRIVATE_API std::int64_t end_of_samples(const Dataset& data, std::int64_t first,
                                              std::int64_t end, std::size_t size_bytes);

void report_samples(std::string_view activity, std::int64_t done, std::int64_t total);

/// Checks all samples of one field as Dataset::check() does, and throws the first damage. Its set
/// must have one file.
void verify_field_of_one_file(const FieldPart& field);

}  // namespace spmap::detail
