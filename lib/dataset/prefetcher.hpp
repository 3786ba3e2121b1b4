#pragma once

// Telling the sources which samples will be needed, and which no longer are.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "read/gather.hpp"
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

  /// Whether some of the files have no page cache behind them. Hints do nothing for those, and the
  /// two calls below take their place. Each starts reading samples into memory, where gathers find
  /// them while the result lives. Other files get hints as from fetch_rows() and fetch(). They may
  /// wait for a store, and throw what ends that wait: an outage, or an interruption.
  bool is_uncached() const noexcept;
  Hold hold_rows(Rows rows) const;
  /// Each range is a first sample and an end.
  Hold hold(std::span<const std::pair<std::int64_t, std::int64_t>> ranges) const;
  /// Whether some of the files lie in a store.
  bool is_remote() const noexcept;
  /// For a reader of all the samples. While the result lives, stores are read in large requests, if
  /// that is most of their samples and the cache holds them.
  std::vector<std::shared_ptr<const void>> expect_whole_read() const;
  /// How many samples to hold at a time in the order of the files, with a few such stretches ahead.
  std::int64_t stretch_samples() const noexcept;
  /// How many samples take about this much of the files; at least 1.
  std::int64_t samples_in(std::uint64_t size_bytes) const noexcept;

 private:
  Dataset data_;
};

/// Tells whether the gathers of one field wait for the disk. While they do, it has all the pages of
/// a batch fetched at once, and exactly: page faults would fetch many times as much, one after
/// another. That costs system calls for each sample, so it stops once the gathers no longer wait.
class DiskWaitDetector {
 public:
  bool is_cold() const noexcept { return credit_.load(std::memory_order_relaxed) > kUnknown; }

  /// Returns `gather()`, which reads `samples`.
  template <class Gather>
  bool watch(SampleRefs samples, const Gather& gather) {
    if (credit_.load(std::memory_order_relaxed) == kWarm) {
      const auto start = std::chrono::steady_clock::now();
      const bool result = gather();
      if (std::chrono::steady_clock::now() - start > kQuickGather) check_slow_gather();
      return result;
    }
    const std::uint64_t activity = fetch_for_gather(samples);
    const bool result = gather();
    note_gather(activity);
    return result;
  }

  /// Starts fetching the samples of a later gather.
  void fetch_ahead(SampleRefs samples) noexcept;

 private:
  // Each gather that needs no disk takes one from the credit.
  static constexpr int kWarm = 0;
  static constexpr int kUnknown = 1;
  static constexpr int kFetchedAhead = 7;
  static constexpr int kGatherWaited = 8;
  /// No disk answers sooner, so a quicker gather needs no system call to tell.
  static constexpr std::chrono::microseconds kQuickGather{50};

  void check_slow_gather() noexcept;
  std::uint64_t fetch_for_gather(SampleRefs samples) const noexcept;
  void note_gather(std::uint64_t activity_before) noexcept;

  std::atomic<int> credit_ = kUnknown;
};

/// The mean size of a sample as plain arrays with 4-byte indices, at least 1. O(1) for each file,
/// and the same for any encoding and sharding of the same samples.
std::uint64_t mean_plain_sample_bytes(const Dataset& data) noexcept;

}  // namespace spmap::detail
