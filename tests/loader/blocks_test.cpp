#include <algorithm>
#include <set>

#include "loader/order.hpp"
#include "support.hpp"

namespace spmap::test {
namespace {

using detail::BlockOrder;
using detail::Interval;

Numbers delivered(const BlockOrder& order, Interval places) {
  Numbers rows;
  order.fill(places, rows);
  return rows;
}

TEST(Blocks, EachWindowShufflesAFewRunsThatAreKnownAhead) {
  const BlockOrder order(1003, 2,
                         {.rank = 1, .world_size = 2, .run_samples = 10, .window_runs = 8});
  for (std::int64_t place = 0; place < order.share_samples();) {
    const Interval window = order.window_at(place);
    ASSERT_EQ(window.first, place);
    EXPECT_GE(window.size(), 71);
    EXPECT_LE(window.size(), 72);

    std::vector<Numbers> runs;
    for (const Interval run : order.ranges(window)) runs.push_back(range(run.first, run.end));
    EXPECT_LE(runs.size(), 10U);
    EXPECT_EQ(sorted(delivered(order, window)), sorted(joined(runs)));
    EXPECT_NE(delivered(order, window), joined(runs));
    place = window.end;
  }
}

TEST(Blocks, RunsAreCutDifferentlyInEachEpoch) {
  std::set<std::int64_t> cuts;
  for (std::uint64_t epoch = 0; epoch < 20; ++epoch) {
    cuts.insert(BlockOrder(1000, epoch, {.run_samples = 100}).ranges({0, 1}).front().first % 100);
  }
  EXPECT_GE(cuts.size(), 15U);
}

TEST(Blocks, TheOrderDoesNotDependOnTheBatchSize) {
  const BlockOrder order(1501, 0, {.run_samples = 2, .window_runs = 400});
  std::vector<Numbers> singles;
  for (std::int64_t place = 0; place < 1501; ++place) {
    singles.push_back(delivered(order, {place, place + 1}));
  }
  EXPECT_EQ(joined(singles), delivered(order, {0, 1501}));
  EXPECT_EQ(sorted(joined(singles)), range(0, 1501));
}

TEST(Blocks, MixTheLabelsOfASortedFile) {
  Loader loader(numbered(20'000),
                {.batch_size = 200, .shuffle = Shuffle::blocks, .run_samples = 20});
  for (const Numbers& batch : batches_of(loader)) {
    std::set<std::int64_t> labels;
    for (const std::int64_t sample : batch) labels.insert(sample / 5000);
    EXPECT_EQ(labels.size(), 4U);
  }
}

}  // namespace
}  // namespace spmap::test
