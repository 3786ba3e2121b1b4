#pragma once

// Telling the sources which samples will be needed, and which no longer are.

#include <cstdint>
#include <utility>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// Turns samples of a dataset into hints for its sources. The loader and the scan choose the
/// samples. Hints never throw, since the read that follows reports what is wrong, and they are safe
/// on any thread. Tests put a model of the page cache in its place.
class Prefetcher {
 public:
  explicit Prefetcher(Dataset data) : data_(std::move(data)) {}
  virtual ~Prefetcher() = default;

  /// Whether recent gathers had to wait for the disk.
  virtual bool is_cold() const noexcept;
  /// The bytes that the dataset's fields take in the files.
  virtual std::uint64_t size_bytes() const noexcept;
  /// Whether they would fill at most half of the memory that is available now.
  virtual bool fits_in_memory() const;

  /// Starts fetching exactly these samples of the cold fields, with a few system calls for each.
  virtual void fetch_rows(Rows rows) const noexcept;
  /// Starts fetching what fetch() would have to wait for: the pointers of samples `first` to `end`.
  virtual void fetch_pointers(std::int64_t first, std::int64_t end) const noexcept;
  /// Starts fetching these samples with large reads.
  virtual void fetch(std::int64_t first, std::int64_t end) const noexcept;
  /// Waits for these samples' pages, maps them and verifies them, which is far quicker in file
  /// order than in a gather's.
  virtual void prepare(std::int64_t first, std::int64_t end) const noexcept;
  /// Unmaps these samples' pages. With `evict`, those wholly within them leave the cache too.
  virtual void release(std::int64_t first, std::int64_t end, bool evict) const noexcept;

 private:
  Dataset data_;
};

/// The mean size of a sample as plain arrays with 4-byte indices, at least 1. O(1) for each file,
/// and the same for any encoding and sharding of the same samples.
std::uint64_t mean_plain_sample_bytes(const Dataset& data) noexcept;

}  // namespace spmap::detail
