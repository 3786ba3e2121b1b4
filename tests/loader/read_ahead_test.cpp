#include "loader/read_ahead.hpp"

#include <algorithm>
#include <mutex>

#include "loader/sampler.hpp"
#include "support.hpp"

namespace spmap::test {
namespace {

constexpr std::int64_t kCachedSamples = 6000;
constexpr std::uint64_t kCachedBytes = kCachedSamples << 14;

/// Runs a pass against a model of the page cache, in which each sample is held or not.
class ReadAheadModel : public testing::Test, private detail::Prefetcher {
 protected:
  ReadAheadModel() : Prefetcher(numbered(0)) {}

  void run_pass(const LoaderOptions& options, std::int64_t most_steps = kCachedSamples) {
    const auto read_ahead = detail::make_read_ahead(*this, kCachedSamples, options);
    Numbers values = range(0, kCachedSamples);
    for (std::int64_t& value : values) value %= 4;
    const auto sampler = detail::make_sampler(with_values(values), options);
    const detail::EpochOrder order(kCachedSamples, options.epoch, options.start, options,
                                   sampler.get());
    Numbers rows;
    for (std::int64_t step = 0; step < std::min(most_steps, order.schedule().steps()); ++step) {
      read_ahead->before(order, step);
      order.rows_at(step, rows);
      for (const std::int64_t row : rows) misses_ += hold(row, true) ? 1 : 0;
      read_ahead->after(order, step);
    }
  }

  bool cold_ = true;
  bool fits_ = false;
  std::int64_t misses_ = 0;
  mutable std::int64_t held_ = 0;
  mutable std::int64_t most_held_ = 0;
  mutable std::int64_t fetched_singly_ = 0;
  mutable std::int64_t fetched_in_ranges_ = 0;
  mutable std::int64_t evicted_ = 0;

 private:
  /// Whether that changes anything.
  bool hold(std::int64_t row, bool held) const {
    const std::scoped_lock lock(mutex_);
    if (is_held_.at(row) == held) return false;
    is_held_[row] = held;
    held_ += held ? 1 : -1;
    most_held_ = std::max(most_held_, held_);
    return true;
  }

  bool is_cold() const noexcept override { return cold_; }
  std::uint64_t size_bytes() const noexcept override { return kCachedBytes; }
  bool fits_in_memory() const override { return fits_; }
  void fetch_rows(Rows rows) const noexcept override {
    for (const std::int64_t row : rows) hold(row, true);
    fetched_singly_ += std::ssize(rows);
  }
  void fetch_pointers(std::int64_t /*first*/, std::int64_t /*end*/) const noexcept override {}
  void fetch(std::int64_t first, std::int64_t end) const noexcept override {
    for (std::int64_t row = first; row < end; ++row) hold(row, true);
    fetched_in_ranges_ += end - first;
  }
  void prepare(std::int64_t /*first*/, std::int64_t /*end*/) const noexcept override {}
  void release(std::int64_t first, std::int64_t end, bool evict) const noexcept override {
    for (std::int64_t row = first; row < end; ++row) hold(row, false);
    evicted_ += evict ? end - first : 0;
  }

  mutable std::mutex mutex_;
  mutable std::vector<bool> is_held_ = std::vector<bool>(kCachedSamples);
};

TEST_F(ReadAheadModel, AsksForNothingWhenWarm) {
  cold_ = false;
  fits_ = true;
  run_pass({.shuffle = Shuffle::none});
  run_pass({.shuffle = Shuffle::full});
  EXPECT_EQ(fetched_singly_ + fetched_in_ranges_, 0);
}

TEST_F(ReadAheadModel, FetchesTheNextBatchesButNoMoreIfTheDataDoesNotFit) {
  run_pass({.batch_size = 300, .shuffle = Shuffle::full});
  EXPECT_EQ(misses_, 300);
  EXPECT_EQ(fetched_singly_, kCachedSamples - 300);
  EXPECT_EQ(fetched_in_ranges_, 0);
}

TEST_F(ReadAheadModel, FetchesWhatIsDrawn) {
  run_pass({.batch_size = 300, .shuffle = Shuffle::full, .weights = "value"});
  EXPECT_LE(misses_, 300);
  EXPECT_EQ(fetched_singly_, kCachedSamples - 300);
}

TEST_F(ReadAheadModel, FollowsGroupsWithoutAShuffle) {
  run_pass({.batch_size = 300, .within = "value"});
  EXPECT_EQ(misses_, 300);
  EXPECT_EQ(fetched_in_ranges_, 0);
}

TEST_F(ReadAheadModel, ReadsDataThatFitsOnceAndEarlyInTheEpoch) {
  fits_ = true;
  run_pass({.batch_size = 10, .shuffle = Shuffle::full}, 100);
  EXPECT_EQ(fetched_in_ranges_, kCachedSamples);
  EXPECT_EQ(held_, kCachedSamples);
}

TEST_F(ReadAheadModel, ReadsLittleForAPeekOrTheEndOfAnEpoch) {
  fits_ = true;
  run_pass({.batch_size = 10, .shuffle = Shuffle::full, .start = kCachedSamples - 50});
  EXPECT_EQ(fetched_in_ranges_, 0);
  run_pass({.batch_size = 10, .shuffle = Shuffle::full}, 1);
  EXPECT_LT(held_, kCachedSamples / 10);
}

TEST_F(ReadAheadModel, StaysAheadOfAPassInFileOrder) {
  run_pass({.batch_size = 10});
  EXPECT_EQ(misses_, 10);
  EXPECT_EQ(fetched_singly_, 0);
}

TEST_F(ReadAheadModel, BlocksFetchEachSampleOnceAheadAndHoldTwoWindows) {
  std::uint64_t epoch = 0;
  for (const std::int64_t batch_size : {1, 7, 50}) {
    fetched_in_ranges_ = evicted_ = 0;
    run_pass({.batch_size = batch_size,
              .shuffle = Shuffle::blocks,
              .epoch = epoch++,
              .run_samples = 23,
              .window_runs = 16});
    EXPECT_EQ(fetched_in_ranges_, kCachedSamples);
    EXPECT_EQ(evicted_, kCachedSamples);
    EXPECT_EQ(held_, 0);
  }
  EXPECT_EQ(misses_, 0);
  EXPECT_LE(most_held_, (2 * 16 + 2) * 23);  // Ranges are exchanged one for one.
}

TEST_F(ReadAheadModel, BlocksResumeOnARankWithoutMissesAndEvictNothingThatFits) {
  fits_ = true;
  run_pass({.batch_size = 8,
            .shuffle = Shuffle::blocks,
            .start = 2500,
            .rank = 1,
            .world_size = 2,
            .run_samples = 25,
            .window_runs = 8});
  EXPECT_EQ(misses_, 0);
  EXPECT_EQ(fetched_in_ranges_, 3000 - 1200);
  EXPECT_EQ(held_, 0);
  EXPECT_EQ(evicted_, 0);
}

TEST_F(ReadAheadModel, BlocksKeepDataThatIsWithinTheirBudget) {
  run_pass({.shuffle = Shuffle::blocks, .run_samples = 100, .window_runs = 40});
  EXPECT_EQ(held_, kCachedSamples);
}

}  // namespace
}  // namespace spmap::test
