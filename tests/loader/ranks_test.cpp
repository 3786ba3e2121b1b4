#include <algorithm>
#include <array>
#include <limits>

#include "loader/order.hpp"
#include "support.hpp"

namespace spmap::test {
namespace {

constexpr std::array kEveryShuffle = {Shuffle::none, Shuffle::full, Shuffle::blocks};

/// The samples that all ranks get in each step.
std::vector<Numbers> steps_of_all_ranks(std::int64_t samples, LoaderOptions options) {
  std::vector<Numbers> steps(detail::Schedule(samples, options.start, options).steps());
  Numbers rows;
  for (options.rank = 0; options.rank < options.world_size; ++options.rank) {
    const detail::EpochOrder order(samples, 0, options.start, options);
    EXPECT_EQ(order.schedule().steps(), std::ssize(steps));
    for (std::size_t step = 0; step < steps.size(); ++step) {
      order.rows_at(step, rows);
      EXPECT_GE(std::ssize(rows), options.drop_last ? options.batch_size : 1);
      EXPECT_LE(std::ssize(rows), options.batch_size);
      steps[step].insert(steps[step].end(), rows.begin(), rows.end());
    }
  }
  return steps;
}

void for_small_cases(const std::function<void(std::int64_t, LoaderOptions)>& check) {
  for (const Shuffle shuffle : kEveryShuffle) {
    for (std::int64_t samples = 0; samples <= 26; ++samples) {
      for (const int ranks : {1, 2, 3, 5}) {
        for (const std::int64_t batch_size : {1, 2, 4}) {
          SCOPED_TRACE(testing::Message() << samples << " samples, " << ranks << " x " << batch_size
                                          << ", shuffle " << static_cast<int>(shuffle));
          check(samples, {.batch_size = batch_size,
                          .shuffle = shuffle,
                          .world_size = ranks,
                          .run_samples = 3,
                          .window_runs = 2});
        }
      }
    }
  }
}

bool can_be_shared(std::int64_t samples, const LoaderOptions& options) {
  const std::int64_t step = options.batch_size * options.world_size;
  return (samples + step - 1) / step * options.world_size <= samples;
}

TEST(Ranks, GetEachSampleOnceInEquallyManyBatchesOrAreToldOfDropLast) {
  for_small_cases([](std::int64_t samples, const LoaderOptions& options) {
    if (can_be_shared(samples, options)) {
      EXPECT_EQ(sorted(joined(steps_of_all_ranks(samples, options))), range(0, samples));
    } else {
      EXPECT_ERROR(steps_of_all_ranks(samples, options), invalid_argument, "drop_last");
    }
  });
}

TEST(Ranks, GetOnlyFullBatchesWithDropLast) {
  for_small_cases([](std::int64_t samples, LoaderOptions options) {
    options.drop_last = true;
    const Numbers all = sorted(joined(steps_of_all_ranks(samples, options)));
    EXPECT_EQ(std::ssize(all), samples - samples % (options.batch_size * options.world_size));
    EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
  });
}

TEST(Ranks, ResumeAfterAnyStepWithTheSameBatches) {
  for_small_cases([](std::int64_t samples, LoaderOptions options) {
    if (samples % 3 != 2 || !can_be_shared(samples, options)) return;
    std::vector<Numbers> remaining = steps_of_all_ranks(samples, options);
    while (!remaining.empty()) {
      options.start += std::ssize(remaining.front());
      remaining.erase(remaining.begin());
      EXPECT_EQ(steps_of_all_ranks(samples, options), remaining);
    }
  });
}

TEST(Ranks, TogetherFollowTheOrderOfOneRank) {
  for_small_cases([](std::int64_t samples, const LoaderOptions& options) {
    if (options.shuffle == Shuffle::blocks || !can_be_shared(samples, options)) return;
    EXPECT_EQ(joined(steps_of_all_ranks(samples, options)),
              joined(steps_of_all_ranks(samples, {.shuffle = options.shuffle})));
  });
}

TEST(Ranks, ReachTheEndOfTheLargestEpoch) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  for (const Shuffle shuffle : kEveryShuffle) {
    for (const std::int64_t batch_size : {std::int64_t{4}, kMost}) {
      const LoaderOptions options{.batch_size = batch_size,
                                  .shuffle = shuffle,
                                  .start = kMost - 13,
                                  .world_size = 3,
                                  .run_samples = 1000};
      const Numbers all = sorted(joined(steps_of_all_ranks(kMost, options)));
      ASSERT_EQ(all.size(), 13U);
      EXPECT_GE(all.front(), 0);
      EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
    }
  }
}

}  // namespace
}  // namespace spmap::test
