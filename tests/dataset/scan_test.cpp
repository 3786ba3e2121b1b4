#include "spmap/scan.hpp"

#include <thread>

#include "spmap/progress.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class Scan : public StorageTest {
 protected:
  /// The first sample of each chunk. Each chunk must equal its samples of `expected`.
  static Numbers chunks_of(const Dataset& data, const Batch& expected, const ScanOptions& options) {
    Numbers firsts;
    std::int64_t next = 0;
    const auto visit = [&, caller = std::this_thread::get_id()](std::int64_t first,
                                                                const Batch& batch) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      EXPECT_EQ(first, next);
      next += batch.samples();
      EXPECT_TRUE(same(batch, take(expected, range(first, next))));
      firsts.push_back(first);
    };
    scan(data, visit, options);
    EXPECT_EQ(next, data.size());
    return firsts;
  }
};
FOR_EACH_STORAGE(Scan);

TEST_P(Scan, GivesEverySampleInOrderInChunksThatDoNotDependOnTheThreads) {
  const Batch batch = random.batch(500);
  const Dataset data = stored(batch, {.shard_size_bytes = 30'000});
  const Numbers chunks = chunks_of(data, batch, {.chunk_bytes = 4000, .threads = 1});
  EXPECT_GT(chunks.size(), 10U);
  EXPECT_EQ(chunks_of(data, batch, {.chunk_bytes = 4000, .threads = 5}), chunks);
  const Numbers rows = random.rows(300, 500);
  chunks_of(data.subset(rows), take(batch, rows), {.chunk_bytes = 4000, .threads = 3});
  EXPECT_TRUE(chunks_of(data.slice(7, 7), {}, {}).empty());
}

// The long samples also pack far better than the short ones, so the file's mean misleads twice.
TEST_P(Scan, BoundsAChunkByItsRealBytes) {
  constexpr std::int64_t kLong = 500;
  constexpr std::size_t kChunkBytes = 10'000;
  Numbers indptr{0};
  Numbers indices;
  Numbers values;
  for (std::int64_t sample = 0; sample < 20'040; ++sample) {
    for (std::int64_t i = 0; i < (sample < 40 ? kLong : 1); ++i) {
      indices.push_back(i);
      values.push_back(sample < 40 ? 1 : random.below(INT64_MAX));
    }
    indptr.push_back(std::ssize(indices));
  }
  const Dataset data = stored({{"x", Tensor::csr({20'040, kLong}, indptr, indices, values)}});
  Numbers seen;
  const auto visit = [&](std::int64_t /*first*/, const Batch& batch) {
    const Tensor& x = batch["x"];
    EXPECT_LE(x.indices.size_bytes() + x.values.size_bytes(), 4 * kChunkBytes);
    std::ranges::copy(x.values.as<std::int64_t>(), std::back_inserter(seen));
  };
  scan(data, visit, {.chunk_bytes = kChunkBytes, .threads = 2});
  EXPECT_EQ(seen, values);
}

TEST_P(Scan, GivesASampleThatExceedsTheBoundAlone) {
  const Batch batch = random.batch(20);
  EXPECT_EQ(chunks_of(stored(batch), batch, {.chunk_bytes = 1}), range(0, 20));
}

TEST_P(Scan, GivesATensorOfRankOneAsOneSample) {
  save(path, Tensor::coo({9}, Numbers{2, 7}, Numbers{5, 6}), {.encoding = encoding()});
  const Batch sample{{"x", Tensor::csr({1, 9}, Numbers{0, 2}, Numbers{2, 7}, Numbers{5, 6})}};
  EXPECT_EQ(chunks_of(reopen(), sample, {}), Numbers{0});
}

TEST_P(Scan, AppliesFormatsAndRefusesAnUnknownField) {
  const DenseReference x = random.sparse({200, 30}, DType::int16);
  const Dataset data = stored({{"x", x.csr()}});
  chunks_of(data, {{"x", x.dense()}},
            {.chunk_bytes = 500, .formats = {{"x", {.layout = Layout::dense}}}});
  EXPECT_ERROR(chunks_of(data, {}, {.formats = {{"z", {}}}}), unknown_field, "'z'");
}

TEST_P(Scan, FinishesParallelWorkInOrderAndStopsAtTheFirstError) {
  const Dataset data = stored({{"y", Tensor::dense({1000}, range(0, 1000))}});
  Numbers seen;
  const auto work = [&](std::int64_t first, const Batch& batch) {
    if (first >= 600) throw Error(ErrorCode::format, {.sample = first}, "refused");
    return [&seen, own = numbers_of(batch["y"].values)] {
      seen.insert(seen.end(), own.begin(), own.end());
    };
  };
  const Error error =
      error_of([&] { parallel_scan(data, work, {.chunk_bytes = 160, .threads = 4}); }).value();
  EXPECT_EQ(error.sample(), 600);
  EXPECT_EQ(seen, range(0, 600));
}

TEST_P(Scan, StopsAtDamageWithItsPlaceAsVerifyDoes) {
  stored({{"y", Tensor::dense({8192}, range(0, 8192))}});
  flip_byte(path, 4096 + 3000 * 8);
  const Dataset data = reopen();
  const auto ignore = [](std::int64_t /*first*/, const Batch& /*batch*/) {};
  for (const Error& error : {error_of([&] { scan(data, ignore, {.chunk_bytes = 999}); }).value(),
                             error_of([&] { data.verify(); }).value()}) {
    EXPECT_EQ(error.file(), path.string());
    EXPECT_EQ(error.field(), "y");
    EXPECT_EQ(error.sample(), 3000 / 512 * 512);
    EXPECT_TRUE(error.cause().starts_with("the checksum of bytes")) << error.what();
  }
}

TEST_P(Scan, CanBeCancelledByAProgressReport) {
  const Dataset data = stored(random.batch(300));
  const ProgressScope cancel([](const Progress& progress) {
    throw Error(ErrorCode::io, "cancelled while " + std::string(progress.activity));
  });
  const auto ignore = [](std::int64_t /*first*/, const Batch& /*batch*/) {};
  EXPECT_ERROR(scan(data, ignore, {.chunk_bytes = 999, .threads = 3, .activity = "testing"}), io,
               "cancelled while testing");
}

}  // namespace
}  // namespace spmap::test
