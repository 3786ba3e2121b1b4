// LoaderOptions::weights, balance and within.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "support.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

using Batches = std::vector<Numbers>;
using Weights = std::vector<double>;

LoaderOptions drawn(LoaderOptions options) {
  options.shuffle = Shuffle::full;
  return options;
}

Batches pass_of(const Dataset& data, const LoaderOptions& options) {
  Loader loader(data, options);
  return batches_of(loader);
}

/// The batches of each step in turn.
Batches pass_of_all_ranks(const Dataset& data, LoaderOptions options) {
  std::vector<Batches> of_ranks;
  for (options.rank = 0; options.rank < options.world_size; ++options.rank) {
    of_ranks.push_back(pass_of(data, options));
    EXPECT_EQ(of_ranks.back().size(), of_ranks.front().size());
  }
  Batches all;
  for (std::size_t step = 0; step < of_ranks.front().size(); ++step) {
    for (const Batches& own : of_ranks) all.push_back(own.at(step));
  }
  return all;
}

/// Pearson's test, at about one in a million each way. What has no weight must never come.
testing::AssertionResult follows(const Numbers& draws, const Weights& weights) {
  Numbers counts(weights.size());
  for (const std::int64_t draw : draws) ++counts.at(draw);
  const double draws_per_weight =
      static_cast<double>(draws.size()) / std::reduce(weights.begin(), weights.end());
  double chi_square = 0;
  double freedom = -1;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0 && counts[i] != 0) return testing::AssertionFailure() << i << " is drawn";
    if (weights[i] == 0) continue;
    const double expected = weights[i] * draws_per_weight;
    chi_square += std::pow(static_cast<double>(counts[i]) - expected, 2) / expected;
    ++freedom;
  }
  // Wilson and Hilferty's approximation by a normal distribution.
  const double variance = 2 / (9 * freedom);
  const double z = (std::cbrt(chi_square / freedom) - 1 + variance) / std::sqrt(variance);
  if (std::abs(z) < 4.8) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "chi-square " << chi_square << " on " << freedom;
}

/// 400 samples: "value" has groups of 1 to 300, and a seventh of the weights "w" are 0.
struct Uneven {
  Uneven() {
    for (const std::int64_t i : range(0, 400)) {
      values.push_back(i == 77 ? 9 : i % 4 != 0 ? 5 : i % 20 == 0 ? -1 : i % 3);
      weights.push_back(static_cast<double>(i % 7) * 0.3);
      ++sizes[values.back()];
    }
    data = with_values(values, {{"w", Tensor::dense({400}, weights)}});
  }

  bool is_of_one_group(const Numbers& batch) const {
    return !batch.empty() &&
           std::ranges::all_of(batch, [&](auto row) { return values[row] == values[batch[0]]; });
  }
  Weights balanced(std::int64_t left_out = 99) const {
    Weights all;
    for (const std::int64_t value : values) {
      all.push_back(value == left_out ? 0 : 1 / static_cast<double>(sizes.at(value)));
    }
    return all;
  }
  Dataset with_category_names() const {
    const std::vector<std::string> names{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"};
    return restore(serialize(data, {.category_names = {{"value", names}}}));
  }

  Numbers values;
  Weights weights;
  std::map<std::int64_t, std::int64_t> sizes;
  Dataset data = numbered(0);
};

std::vector<LoaderOptions> each_sampler() {
  return {drawn({.batch_size = 8, .seed = 3, .weights = "w"}),
          drawn({.batch_size = 8, .seed = 3, .balance = "value", .samples_per_epoch = 555}),
          {.batch_size = 8, .within = "value"},
          drawn({.batch_size = 8, .seed = 3, .within = "value"}),
          drawn({.batch_size = 8, .seed = 3, .weights = "w", .within = "value"}),
          drawn({.batch_size = 8, .seed = 3, .balance = "value", .within = "value"})};
}

TEST(Weights, DrawInProportionAndNeverAZero) {
  const Uneven set;
  const auto options = drawn({.batch_size = 999, .weights = "w", .samples_per_epoch = 100'000});
  const Numbers draws = joined(pass_of(set.data, options));
  EXPECT_EQ(draws.size(), 100'000);
  EXPECT_TRUE(follows(draws, set.weights));
}

TEST(Weights, DrawsAreIndependentOfTheOneBeforeAndOfOtherEpochs) {
  const Weights weights{1, 2, 3, 4, 5};
  Loader loader(numbered(5),
                drawn({.batch_size = 500, .weights = Array(weights), .samples_per_epoch = 20'000}));
  const Numbers first = joined(batches_of(loader));
  const Numbers second = joined(batches_of(loader));
  Weights of_pairs;
  for (const double a : weights) {
    for (const double b : weights) of_pairs.push_back(a * b);
  }
  Numbers neighbours;
  Numbers across_epochs;
  for (std::size_t i = 0; i < first.size(); i += 2) {
    neighbours.push_back(5 * first[i] + first[i + 1]);
    across_epochs.push_back(5 * first[i] + second[i]);
  }
  EXPECT_TRUE(follows(neighbours, of_pairs));
  EXPECT_TRUE(follows(across_epochs, of_pairs));
}

TEST(Weights, OnlyTheirProportionsMatter) {
  const auto draws_with = [](Array weights) {
    return pass_of(numbered(4), drawn({.weights = std::move(weights), .samples_per_epoch = 99}));
  };
  const Batches expected = draws_with(std::vector<std::uint8_t>{1, 0, 3, 2});
  for (const double unit : {0x1p-1074, 1.0, 0x1p1022}) {
    EXPECT_EQ(draws_with(Weights{unit, -0.0, 3 * unit, 2 * unit}), expected) << unit;
  }
  EXPECT_EQ(draws_with(cast(Weights{1, 0, 3, 2}, DType::float16)), expected);
}

TEST(Weights, AreCopiedByTheConstructor) {
  Weights weights{0, 1, 0};
  Loader loader(numbered(3), drawn({.weights = Array(weights)}));
  weights.assign(3, 1);
  loader.restore(loader.state());
  EXPECT_EQ(batches_of(loader), (Batches{{1, 1, 1}}));
}

TEST(Balance, DrawsEachValueEquallyOftenButNoMissingCategory) {
  const Uneven set;
  const auto options = drawn({.batch_size = 999, .balance = "value", .samples_per_epoch = 60'000});
  EXPECT_TRUE(follows(joined(pass_of(set.data, options)), set.balanced()));
  EXPECT_TRUE(follows(joined(pass_of(set.with_category_names(), options)), set.balanced(-1)));
}

TEST(Balance, TakesBoolsAnyIntegersAndStringsAlike) {
  const auto draws_with = [](const Tensor& field) {
    return pass_of(with_values({0, 0, 0, 0}, {{"class", field}}),
                   drawn({.balance = "class", .samples_per_epoch = 50}));
  };
  const Batches expected = draws_with(Tensor::dense({4}, Numbers{7, 2, 7, 7}));
  EXPECT_EQ(draws_with(Tensor::dense({4}, cast(Numbers{1, 0, 1, 1}, DType::boolean))), expected);
  EXPECT_EQ(draws_with(Tensor::dense({4, 1}, cast(Numbers{-9, 9, -9, -9}, DType::int8))), expected);
  EXPECT_EQ(draws_with(Tensor::dense({4}, std::vector{~0UL, ~1UL, ~0UL, ~0UL})), expected);
  EXPECT_EQ(draws_with(Tensor::strings(std::vector<std::string>{"", "a", "", ""})), expected);
}

TEST(Within, GivesEachSampleOnceInBatchesOfOneValueOnAnyRanks) {
  const Uneven set;
  for (const Shuffle shuffle : {Shuffle::none, Shuffle::full}) {
    for (const std::int64_t batch_size : {2L, 16L, 500L, INT64_MAX}) {
      for (const int ranks : {1, 3, 17}) {
        const Batches batches = pass_of_all_ranks(
            set.with_category_names(),
            {.batch_size = batch_size, .shuffle = shuffle, .world_size = ranks, .within = "value"});
        EXPECT_EQ(sorted(joined(batches)), range(0, 400));
        std::int64_t fewest = 0;
        for (const auto& [value, size] : set.sizes) fewest += (size - 1) / batch_size + 1;
        EXPECT_EQ(batches.size(), (fewest + ranks - 1) / ranks * ranks);
        for (const Numbers& batch : batches) {
          EXPECT_TRUE(set.is_of_one_group(batch));
          EXPECT_LE(std::ssize(batch), batch_size);
        }
      }
    }
  }
}

TEST(Within, DropLastLeavesOutShortBatchesAndOtherSamplesInEachEpoch) {
  const Uneven set;
  std::set<std::int64_t> ever_seen;
  for (std::uint64_t epoch = 0; epoch < 20; ++epoch) {
    const Batches batches = pass_of_all_ranks(set.data, drawn({.batch_size = 16,
                                                               .epoch = epoch,
                                                               .drop_last = true,
                                                               .world_size = 3,
                                                               .within = "value"}));
    EXPECT_EQ(batches.size(), 21);  // Of 18 + 1 + 1 + 1 + 1.
    EXPECT_THAT(batches, testing::Each(testing::SizeIs(16)));
    const Numbers all = joined(batches);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
    ever_seen.insert(all.begin(), all.end());
  }
  EXPECT_EQ(ever_seen.size(), 399);  // One sample is a group of its own.
}

TEST(Within, ShufflesTheBatchesAndEachGroupUniformly) {
  // 310 samples in 31 full batches, so each is equally likely at any place.
  Numbers values(310, 0);
  std::fill_n(values.begin() + 100, 20, 1);
  const Loader loader(with_values(values), drawn({.batch_size = 10, .within = "value"}));
  Numbers firsts;
  Numbers lasts;
  for (std::uint64_t epoch = 0; epoch < 10'000; ++epoch) {
    firsts.push_back(loader.rows_at(epoch, 0, 0).front());
    lasts.push_back(loader.rows_at(epoch, 0, 30).back());
  }
  EXPECT_TRUE(follows(firsts, Weights(310, 1)));
  EXPECT_TRUE(follows(lasts, Weights(310, 1)));
}

TEST(Within, DrawsAGroupByItsWeightAndThenAFullBatch) {
  const Uneven set;
  const auto check = [&](LoaderOptions options, const Weights& weights) {
    options.batch_size = 3;
    options.within = "value";
    options.samples_per_epoch = 60'001;
    const Loader loader(set.with_category_names(), drawn(options));
    ASSERT_EQ(loader.size(), 20'001);
    Numbers lasts;  // The samples of one batch are not independent.
    for (std::int64_t step = 0; step < loader.size(); ++step) {
      const Numbers batch = loader.rows_at(0, 0, step);
      ASSERT_TRUE(batch.size() == 3 && set.is_of_one_group(batch));
      lasts.push_back(batch.back());
    }
    EXPECT_TRUE(follows(lasts, weights));
    options.drop_last = true;
    EXPECT_EQ(Loader(set.data, drawn(options)).size(), 20'000);
  };
  check({.weights = "w"}, set.weights);
  check({.balance = "value"}, set.balanced(-1));
}

TEST(Samplers, RanksShareTheDrawsOfOne) {
  const Uneven set;
  for (LoaderOptions options : {each_sampler()[0], each_sampler()[1]}) {
    const Numbers alone = joined(pass_of(set.data, options));
    options.world_size = 3;
    options.batch_size = 5;
    EXPECT_EQ(joined(pass_of_all_ranks(set.data, options)), alone);
  }
}

TEST(Samplers, ResumeAfterAnyBatch) {
  const Uneven set;
  for (LoaderOptions options : each_sampler()) {
    options.batch_size = 40;
    options.world_size = 2;
    options.rank = 1;
    Loader loader(set.data, options);
    const Batches all = pass_of(set.data, options);
    options.seed = 99;
    Loader::Pass pass = loader.start_pass();
    for (auto next = all.begin() + 1; next != all.end(); ++next) {
      take_batches(pass, 1);
      Loader resumed(set.data, options);
      resumed.restore(loader.state());
      EXPECT_EQ(resumed.size(), all.end() - next);
      EXPECT_EQ(batches_of(resumed), Batches(next, all.end()));
      EXPECT_EQ(resumed.state().epoch, 1);
    }
  }
}

TEST(Samplers, ResumeWithOtherBatchesAndRanksUnlessWithin) {
  const Uneven set;
  for (const LoaderOptions& options : each_sampler()) {
    Loader loader(set.data, options);
    Loader::Pass pass = loader.start_pass();
    take_batches(pass, 6);
    const LoaderState state = loader.state();
    const Numbers rest = take_batches(pass, 999);
    LoaderOptions other = options;
    other.batch_size = 4;
    Loader smaller(set.data, other);
    other.batch_size = 8;
    other.world_size = 2;
    Loader shared(set.data, other);
    if (options.within.empty()) {
      smaller.restore(state);
      EXPECT_EQ(joined(batches_of(smaller)), rest);
      shared.restore(state);
      EXPECT_EQ(batches_of(shared)[1], Numbers(rest.begin() + 16, rest.begin() + 24));
    } else {
      EXPECT_ERROR(smaller.restore(state), invalid_argument, "within", "batch_size 8", "4");
      EXPECT_ERROR(shared.restore(state), invalid_argument, "within", "world_size 1", "2");
      smaller.restore(loader.state());  // Between epochs.
      EXPECT_EQ(smaller.state().epoch, 1);
    }
  }
}

TEST(Samplers, RefuseTheStateOfAnother) {
  const Uneven set;
  std::vector<LoaderOptions> all = each_sampler();
  all.erase(all.begin() + 2);
  all.push_back(drawn({.batch_size = 8}));
  all.push_back(drawn({.batch_size = 8, .weights = "y"}));
  all.push_back(drawn({.batch_size = 8, .weights = "w", .samples_per_epoch = 401}));
  all.push_back(drawn({.batch_size = 8, .within = "y"}));
  all.push_back(drawn({.batch_size = 8, .drop_last = true, .within = "value"}));
  for (LoaderOptions& saved : all) {
    saved.start = 16;
    const LoaderState state = Loader(set.data, saved).state();
    for (const LoaderOptions& own : all) {
      if (&own == &saved) continue;
      EXPECT_ERROR(Loader(set.data, own).restore(state), invalid_argument, "other weights");
    }
  }
  const LoaderState plain = Loader(set.data, drawn({})).state();
  EXPECT_EQ(plain.sampler, 0);
  EXPECT_EQ(plain.batch_size, 0);
}

TEST(Samplers, FieldsThatChooseNeedNotBeInTheBatch) {
  const Uneven set;
  for (LoaderOptions options : each_sampler()) {
    const Numbers rows = Loader(set.data, options).rows_at(0, 0, 1);
    options.fields = {"y"};
    EXPECT_TRUE(same(Loader(set.data, options).batch_at(0, 0, 1),
                     Batch{{"y", Tensor::dense({std::ssize(rows)}, rows)}}));
  }
  EXPECT_ERROR((Loader(set.data, {.fields = {"z"}})), unknown_field, "'z'");
}

TEST(Samplers, SeeOnlyTheSamplesOfAView) {
  const Uneven set;
  const Dataset view =
      concatenate({set.data.subset(Numbers{9, 4, 4, 77, 1}), set.data.slice(0, 50)});
  const Dataset copy = restore(serialize(view));
  for (const LoaderOptions& options : each_sampler()) {
    EXPECT_EQ(pass_of(view, options), pass_of(copy, options));
  }
}

TEST(Samplers, NoSamplesGiveNoBatches) {
  const Dataset none = Uneven().data.slice(0, 0);
  for (const LoaderOptions& options : each_sampler()) {
    if (options.samples_per_epoch) {
      EXPECT_ERROR(Loader(none, options), invalid_argument, "no samples to draw");
    } else {
      EXPECT_EQ(pass_of(none, options), Batches{});
    }
  }
}

TEST(Samplers, NameAWeightThatIsNoneAndItsSample) {
  const auto load = [](Weights weights, bool as_field) {
    const Dataset data = with_values({0, 0, 0}, {{"w", Tensor::dense({3}, weights)}});
    return Loader(data, as_field ? drawn({.weights = "w"}) : drawn({.weights = Array(weights)}));
  };
  for (const bool as_field : {false, true}) {
    const std::string place = as_field ? "field 'w'" : "weights";
    EXPECT_ERROR(load({1, -2, 1}, as_field), invalid_argument, place, "sample 1", "negative", "-2");
    EXPECT_ERROR(load({1, 1, NAN}, as_field), invalid_argument, place, "sample 2", "NaN");
    EXPECT_ERROR(load({HUGE_VAL, 1, 1}, as_field), invalid_argument, place, "sample 0", "inf");
    EXPECT_ERROR(load({0, 0, 0}, as_field), invalid_argument, place, "all weights are zero");
  }
  EXPECT_ERROR(Loader(numbered(3), drawn({.weights = Array(Weights{1, 2})})), invalid_argument,
               "weights", "3 samples", "length is 2");
  EXPECT_ERROR(Loader(numbered(1), drawn({.weights = cast(Weights{1}, DType::complex64)})),
               wrong_type, "weights", "complex64");
}

TEST(Samplers, NameAFieldThatCannotServe) {
  const Batch fields{{"real", Tensor::dense({1}, Weights{1})},
                     {"pair", Tensor::dense({1, 2}, Numbers{1, 2})},
                     {"list", Tensor::ragged(Numbers{0, 1}, Numbers{1})},
                     {"x", Tensor::csr({1, 1}, Numbers{0, 1}, Numbers{0}, Numbers{1})},
                     {"text", Tensor::strings(std::vector<std::string>{"a"})}};
  const Dataset data = with_values({-1}, fields);
  for (const std::string name : {"pair", "list", "x", "text"}) {
    EXPECT_ERROR(Loader(data, drawn({.weights = name})), wrong_type, "weights", "'" + name + "'");
  }
  for (const std::string name : {"pair", "list", "x", "real"}) {
    EXPECT_ERROR(Loader(data, drawn({.balance = name})), wrong_type, "balance", "'" + name + "'");
    EXPECT_ERROR(Loader(data, drawn({.within = name})), wrong_type, "within", "'" + name + "'");
  }
  EXPECT_ERROR(Loader(data, drawn({.weights = "z"})), unknown_field, "'z'");
  EXPECT_ERROR(Loader(data, drawn({.balance = "z"})), unknown_field, "'z'");
  EXPECT_ERROR(Loader(data, drawn({.within = "z"})), unknown_field, "'z'");
  const Dataset unknown = restore(serialize(data, {.category_names = {{"value", {"a"}}}}));
  EXPECT_ERROR(Loader(unknown, drawn({.balance = "value"})), invalid_argument, "'value'",
               "missing");
}

TEST(Samplers, NameOptionsThatContradictEachOther) {
  const auto load = [](const LoaderOptions& options) { return Loader(numbered(5), options); };
  EXPECT_ERROR(load(drawn({.weights = "y", .balance = "y"})), invalid_argument, "weights",
               "balance");
  EXPECT_ERROR(load({.weights = "y"}), invalid_argument, "weights", "shuffle");
  EXPECT_ERROR(load({.balance = "y", .within = "y"}), invalid_argument, "balance", "shuffle");
  constexpr Shuffle kBlocks = Shuffle::blocks;
  EXPECT_ERROR(load({.shuffle = kBlocks, .weights = "y"}), invalid_argument, "weights", "blocks");
  EXPECT_ERROR(load({.shuffle = kBlocks, .balance = "y"}), invalid_argument, "balance", "blocks");
  EXPECT_ERROR(load({.shuffle = kBlocks, .within = "y"}), invalid_argument, "within", "blocks");
  EXPECT_ERROR(load(drawn({.within = "y", .samples_per_epoch = 5})), invalid_argument,
               "samples_per_epoch needs");
  EXPECT_ERROR(load(drawn({.weights = "y", .samples_per_epoch = 0})), invalid_argument,
               "samples_per_epoch", "at least 1");
  EXPECT_ERROR(load({.start = 5, .within = "y"}), invalid_argument, "start", "multiple");
  EXPECT_ERROR(load({.world_size = 2, .within = "y"}), invalid_argument, "2 ranks", "drop_last");
  EXPECT_ERROR(load(drawn({.weights = "y", .within = "y", .samples_per_epoch = INT64_MAX})),
               invalid_argument, "too many");
}

TEST(Fork, AChildDrawsFromTheTablesOfItsParent) {
  const Uneven set;
  for (const LoaderOptions& options : each_sampler()) {
    Loader loader(set.data, options);
    const Batches expected = pass_of(set.data, options);
    EXPECT_TRUE(passes_in_child([&] { return batches_of(loader) == expected; }));
  }
}

using SamplerStorage = StorageTest;

TEST_P(SamplerStorage, ShardsAndThreadsChangeNoBatch) {
  const Uneven set;
  Batch fields = read_all(set.data);
  fields.fields.emplace_back("x",
                             Tensor::csr({400, 400}, range(0, 401), range(0, 400), range(1, 401)));
  const Dataset data = stored(fields, {.shard_size_bytes = 5000});
  ASSERT_GT(data.shards().size(), 1);
  for (LoaderOptions options : each_sampler()) {
    const Batches expected = pass_of(set.data, options);
    for (const int threads : {0, 3}) {
      options.threads = threads;
      Loader loader(data, options);
      EXPECT_EQ(loader.state().sampler, Loader(set.data, options).state().sampler);
      std::size_t step = 0;
      for (const Batch& batch : loader) ASSERT_TRUE(same(batch, take(fields, expected.at(step++))));
      EXPECT_EQ(step, expected.size());
    }
  }
}

FOR_EACH_STORAGE(SamplerStorage);

}  // namespace
}  // namespace spmap::test
