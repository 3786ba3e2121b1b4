// These values are promises. They come from a separate program that follows format/ORDER.md.

#include "core/permutation.hpp"
#include "support.hpp"

namespace spmap::test {
namespace {

Numbers permuted(const detail::Permutation& permutation, std::uint64_t first, std::size_t count) {
  Numbers values(count);
  permutation.fill(first, values);
  return values;
}

Numbers first_epoch(std::int64_t samples, const LoaderOptions& options) {
  Loader loader(numbered(samples), options);
  return joined(batches_of(loader));
}

TEST(FrozenOrder, Permutation) {
  constexpr std::uint64_t kAllOnes = ~std::uint64_t{0};
  constexpr std::uint64_t kTrillion = 1'000'000'000'000;
  constexpr std::uint64_t kLargest = std::uint64_t{1} << 63;
  EXPECT_EQ(permuted({1000, 1, 0}, 0, 6), (Numbers{125, 333, 146, 424, 51, 532}));
  EXPECT_EQ(permuted({32768, 1, 0}, 0, 4), (Numbers{13057, 31827, 30949, 15284}));
  EXPECT_EQ(permuted({32769, 1, 0}, 0, 4), (Numbers{8209, 22342, 19101, 7940}));
  EXPECT_EQ(permuted({kTrillion, kAllOnes, kAllOnes}, kTrillion - 3, 3),
            (Numbers{574978104117, 340827483759, 142842172160}));
  EXPECT_EQ(permuted({kLargest, 7, 1}, kLargest - 2, 2),
            (Numbers{2586258776267366373, 8938215374710501589}));
  EXPECT_EQ(permuted({10, 0, 0, 0x73706c6974}, 0, 10), (Numbers{4, 5, 6, 2, 1, 3, 7, 9, 8, 0}));
}

TEST(FrozenOrder, FullShuffle) {
  EXPECT_EQ(first_epoch(10, {.shuffle = Shuffle::full}), (Numbers{0, 9, 4, 3, 8, 6, 5, 7, 2, 1}));
  EXPECT_EQ(first_epoch(10, {.batch_size = 3, .shuffle = Shuffle::full, .seed = 42, .epoch = 3}),
            (Numbers{9, 7, 3, 2, 6, 5, 4, 8, 1, 0}));
}

TEST(FrozenOrder, BlocksShuffle) {
  LoaderOptions options{.batch_size = 4, .shuffle = Shuffle::blocks, .seed = 5, .epoch = 1};
  EXPECT_EQ(first_epoch(5, options), (Numbers{3, 2, 4, 1, 0}));
  options.run_samples = 3;
  options.window_runs = 2;
  EXPECT_EQ(first_epoch(23, options), (Numbers{11, 21, 12, 22, 10, 0,  7,  9, 8, 13, 15, 14,
                                               2,  16, 3,  17, 1,  18, 19, 4, 6, 5,  20}));
  options.world_size = 2;
  EXPECT_EQ(first_epoch(23, options), (Numbers{11, 21, 12, 22, 10, 0, 7, 9, 8, 13, 15, 14}));
  options.rank = 1;
  EXPECT_EQ(first_epoch(23, options), (Numbers{2, 16, 3, 17, 1, 18, 19, 4, 6, 5, 20}));
}

TEST(FrozenOrder, DefaultRunsAndWindows) {
  const LoaderState state = Loader(numbered(5), {.shuffle = Shuffle::blocks}).state();
  EXPECT_EQ(state.run_samples, (1 << 20) / 8);
  EXPECT_EQ(state.window_runs, 128);
}

TEST(FrozenOrder, RanksShareAnUnevenTail) {
  const auto batches_of_rank = [](std::int64_t samples, int rank) {
    Loader loader(numbered(samples), {.batch_size = 3, .rank = rank, .world_size = 3});
    return batches_of(loader);
  };
  using Batches = std::vector<Numbers>;
  EXPECT_EQ(batches_of_rank(13, 0), (Batches{{0, 1, 2}, {9, 10}}));
  EXPECT_EQ(batches_of_rank(13, 2), (Batches{{6, 7, 8}, {12}}));
  EXPECT_EQ(batches_of_rank(10, 0), (Batches{{0, 1}, {5, 6}}));
  EXPECT_EQ(batches_of_rank(10, 1), (Batches{{2, 3}, {7}}));
  EXPECT_EQ(batches_of_rank(10, 2), (Batches{{4}, {8, 9}}));
}

Dataset twelve_samples() {
  const std::vector<double> weights{1, 0, 2.5, 0.25, 4, 1, 0, 3, 1, 1, 0.5, 2};
  return with_values({7, 3, 7, 7, -1, 3, 7, 5, 7, 3, 7, -1}, {{"w", Tensor::dense({12}, weights)}});
}

TEST(FrozenOrder, Samplers) {
  using Batches = std::vector<Numbers>;
  const auto loader = [](LoaderOptions options, const Dataset& data = twelve_samples()) {
    options.shuffle = Shuffle::full;
    options.seed = 42;
    options.epoch = 3;
    return Loader(data, options);
  };
  Loader weighted = loader({.weights = "w"});
  Loader balanced = loader({.balance = "value"});
  Loader within = loader({.batch_size = 2, .within = "value"});
  Loader both = loader({.batch_size = 3, .weights = "w", .within = "value"});
  EXPECT_EQ(batches_of(weighted), (Batches{{8, 2, 8, 0, 2, 5, 4, 7, 7, 7, 10, 11}}));
  EXPECT_EQ(batches_of(balanced), (Batches{{7, 2, 8, 1, 7, 7, 7, 11, 3, 11, 7, 11}}));
  EXPECT_EQ(batches_of(within), (Batches{{9, 1}, {8, 10}, {5}, {2, 0}, {7}, {6, 3}, {4, 11}}));
  EXPECT_EQ(batches_of(both), (Batches{{7, 7, 7}, {0, 2, 0}, {2, 10, 0}, {9, 9, 9}}));
  EXPECT_EQ(
      loader({.batch_size = 5, .within = "value"}, with_values(Numbers(300))).rows_at(3, 0, 0),
      (Numbers{193, 276, 277, 147, 50}));
  Loader split_for_ranks(twelve_samples(), {.batch_size = 4, .world_size = 3, .within = "value"});
  EXPECT_EQ(batches_of(split_for_ranks), (Batches{{0, 2}, {1, 5, 9}}));

  // These are as the library first gave them. ORDER.md leaves them out, but saved states hold them.
  EXPECT_EQ(weighted.state().sampler, 4479326940856287);
  EXPECT_EQ(balanced.state().sampler, 4446893197094245);
  EXPECT_EQ(within.state().sampler, 415823523014639);
  EXPECT_EQ(both.state().sampler, 2908710162974947);
}

TEST(FrozenOrder, Splits) {
  using Parts = std::vector<Numbers>;
  const Dataset data = twelve_samples();
  const std::vector shares{0.5, 0.25, 0.25};
  EXPECT_EQ(rows_of(data.split(shares, 42, {.stratify = "value"})),
            (Parts{{0, 2, 4, 5, 8, 9}, {3, 6, 11}, {1, 7, 10}}));
  EXPECT_EQ(rows_of(data.split(shares, std::nullopt, {.stratify = "value"})),
            (Parts{{0, 1, 2, 3, 4, 5}, {6, 8, 11}, {7, 9, 10}}));
  EXPECT_EQ(rows_of(data.split(std::vector{0.25, 0.25, 0.5}, 42, {.groups = "value"})),
            (Parts{{4, 7, 11}, {1, 5, 9}, {0, 2, 3, 6, 8, 10}}));
}

}  // namespace
}  // namespace spmap::test
