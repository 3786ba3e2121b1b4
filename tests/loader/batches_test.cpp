#include "support.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

using Storage = std::tuple<Io, Encoding, bool>;

class LoaderOnStorage : public testing::TestWithParam<Storage> {
 protected:
  Dataset stored() const {
    const auto [io, encoding, sharded] = GetParam();
    save(directory_ / "data", source_,
         {.encoding = encoding, .sync = false, .shard_size_bytes = sharded ? 8000U : 0U});
    Dataset data = open(directory_ / "data", {.io = io});
    EXPECT_EQ(data.shards().size() > 1, sharded);
    return data;
  }

  TempDir directory_;
  Batch source_ = Random(1).batch(300);
};

TEST_P(LoaderOnStorage, GivesTheSamplesOfTheSameOrderOnAnyThreadCount) {
  const Dataset data = stored();
  const Dataset in_memory = restore(serialize(source_));
  for (const Shuffle shuffle : {Shuffle::none, Shuffle::full, Shuffle::blocks}) {
    LoaderOptions options{
        .batch_size = 16, .shuffle = shuffle, .run_samples = 20, .window_runs = 3};
    const Loader reference(in_memory, options);
    for (const int threads : {0, 1, 3}) {
      options.threads = threads;
      std::int64_t step = 0;
      for (const Batch& batch : Loader(data, options)) {
        ASSERT_TRUE(same(batch, take(source_, reference.rows_at(0, 0, step++))));
      }
      EXPECT_EQ(step, 19);
    }
  }
}

TEST_P(LoaderOnStorage, HasTheSameDefaultRunSize) {
  EXPECT_EQ(Loader(stored(), {.shuffle = Shuffle::blocks}).state().run_samples,
            Loader(restore(serialize(source_)), {.shuffle = Shuffle::blocks}).state().run_samples);
}

TEST_P(LoaderOnStorage, ReadsViews) {
  const Numbers rows = Random(2).rows(90, 300);
  const Dataset data = stored();
  Loader loader(concatenate({data.subset(rows), data.slice(10, 50)}),
                {.shuffle = Shuffle::blocks, .threads = 2, .run_samples = 8, .window_runs = 2});
  EXPECT_EQ(sorted(joined(batches_of(loader))), sorted(joined({rows, range(10, 50)})));
}

INSTANTIATE_TEST_SUITE_P(All, LoaderOnStorage,
                         testing::Combine(testing::Values(Io::mmap, Io::pread, Io::direct),
                                          testing::Values(Encoding::plain, Encoding::packed),
                                          testing::Bool()));

TEST(Batches, HaveTheFormatOfEachFieldAndTheirSampleNumbers) {
  const Dataset data = restore(serialize(Random(3).batch(40)));
  const TensorFormat channels_last{.layout = Layout::dense, .axes = {1, 0}};
  Loader loader(data, {.shuffle = Shuffle::full,
                       .formats = {{"x", channels_last}, {"y", {.dtype = DType::int32}}},
                       .sample_numbers = "number"});
  for (const Batch& batch : loader) {
    const Numbers rows = numbers_of(batch["number"].values);
    EXPECT_EQ(batch["x"].shape, (Shape{std::ssize(rows), 25, 4}));
    EXPECT_TRUE(same(batch["x"], data["x"].gather(rows, channels_last)));
    EXPECT_EQ(batch["y"].dtype(), DType::int32);
    EXPECT_EQ(numbers_of(batch["y"].values), rows);
  }
  EXPECT_EQ(loader.state().epoch, 1U);
}

TEST(Batches, ThatAreKeptNeverChange) {
  const Batch source = Random(4).batch(100);
  for (const int threads : {0, 2}) {
    Loader loader(restore(serialize(source)), {.batch_size = 5, .threads = threads});
    std::vector<Batch> kept;
    for (const Batch& batch : loader) kept.push_back(batch);
    ASSERT_EQ(kept.size(), 20U);
    for (int i = 0; i < 20; ++i) EXPECT_TRUE(same(kept[i], take(source, range(5 * i, 5 * i + 5))));
  }
}

TEST(Batches, AtAPositionAreThoseOfAPassAndMoveNothing) {
  Loader loader(numbered(50), {.batch_size = 8, .shuffle = Shuffle::full, .epoch = 2, .start = 10});
  std::vector<Numbers> asked(loader.steps_from(10));
  for (std::int64_t step = std::ssize(asked) - 1; step >= 0; --step) {
    asked[step] = numbers_of(loader.batch_at(2, 10, step)["y"].values);
  }
  EXPECT_EQ(batches_of(loader), asked);
  EXPECT_ERROR(loader.batch_at(2, 10, 5), out_of_range, "step 5", "5 batches");
  EXPECT_ERROR(loader.rows_at(2, 10, -1), out_of_range, "step -1");
}

TEST(LoaderOptions, ThatAreWrongAreRefusedAtOnce) {
  const auto make = [](const LoaderOptions& options) { return Loader(numbered(10), options); };
  EXPECT_ERROR(make({.batch_size = 0}), invalid_argument, "batch_size", "not 0");
  EXPECT_ERROR(make({.start = -1}), invalid_argument, "start", "not -1");
  EXPECT_ERROR(make({.rank = 1}), invalid_argument, "rank", "0 to 0");
  EXPECT_ERROR(make({.world_size = 0}), invalid_argument, "world_size");
  EXPECT_ERROR(make({.world_size = 11}), invalid_argument, "drop_last");
  EXPECT_ERROR(make({.threads = -1}), invalid_argument, "threads");
  EXPECT_ERROR(make({.queue_size = -1}), invalid_argument, "queue_size");
  EXPECT_ERROR(make({.run_samples = -1}), invalid_argument, "run_samples");
  EXPECT_ERROR(make({.window_runs = 0}), invalid_argument, "window_runs");
  EXPECT_ERROR(make({.sample_numbers = "y"}), invalid_argument, "sample_numbers", "y");
  EXPECT_ERROR((make({.formats = {{"z", {}}}})), unknown_field, "z");
  const Tensor lone = Tensor::coo({5}, Numbers{1}, Numbers{7});
  EXPECT_ERROR(Loader(restore(serialize(lone))), invalid_argument, "rank-1");
}

}  // namespace
}  // namespace spmap::test
