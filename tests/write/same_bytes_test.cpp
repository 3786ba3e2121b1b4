#include <cstring>
#include <numeric>

#include "support/storage.hpp"

namespace spmap::test {
namespace {

class SameBytes : public FileTest, public testing::WithParamInterface<Encoding> {
 protected:
  /// Enough for the writer to divide its work.
  static constexpr std::int64_t kSamples = 70'000;

  void stream(std::int64_t batch_size, WriteOptions options) const {
    options.encoding = GetParam();
    options.sync = false;
    Writer writer(path, options);
    for (std::int64_t first = 0; first < kSamples; first += batch_size) {
      const std::int64_t count = std::min(batch_size, kSamples - first);
      writer.extend(source.gather(std::span(rows).subspan(first, count)));
    }
    writer.finish();
  }

  const Dataset source = restore(serialize(random.batch(300)));
  const Numbers rows = random.rows(kSamples, 300);
};
INSTANTIATE_TEST_SUITE_P(, SameBytes, testing::Values(Encoding::plain, Encoding::packed),
                         testing::PrintToStringParamName());

TEST_P(SameBytes, OnAnyThreadCountBatchSizeAndBudget) {
  Batch batch = source.gather(rows);
  const Bytes expected = serialize(batch, {.encoding = GetParam(), .threads = 1});
  batch.fields[0].second = to_format(batch["x"], {.layout = Layout::coo});
  save(path, batch, {.encoding = GetParam(), .sync = false, .threads = 5});
  EXPECT_TRUE(read_file(path) == expected);
  stream(kSamples, {.threads = 3});
  EXPECT_TRUE(read_file(path) == expected);
  stream(97, {.memory_bytes = 1 << 18, .threads = 2});
  EXPECT_TRUE(read_file(path) == expected);
  stream(30'000, {.samples = kSamples, .threads = 1});
  EXPECT_TRUE(read_file(path) == expected);
}

TEST_P(SameBytes, InEachShardToo) {
  stream(kSamples, {.shard_size_bytes = 1'000'000, .threads = 4});
  const Dataset first = open(path);
  ASSERT_GT(first.shards().size(), 2U);
  stream(211, {.shard_size_bytes = 1'000'000, .memory_bytes = 1 << 18, .threads = 1});
  EXPECT_EQ(open(path).digest(), first.digest());
}

using LargeArray = FileTest;

// Room for an array of this size is reserved, and a second thread allocates its pages.
TEST_F(LargeArray, GivesTheSameBytesInAFileAsInABuffer) {
  Array values = Array::allocate(DType::uint64, (std::size_t{20} << 20) / 8 + 3);
  std::uint64_t* const first = values.as_mutable<std::uint64_t>().data();
  std::iota(first, first + values.size(), 1);
  const Tensor tensor = Tensor::dense({std::ssize(values)}, values);
  const Bytes expected = serialize(tensor);
  for (const int threads : {1, 2}) {
    save(path, tensor, {.sync = false, .threads = threads});
    const Bytes written = read_file(path);
    ASSERT_EQ(written.size(), expected.size());
    EXPECT_EQ(std::memcmp(written.data(), expected.data(), expected.size()), 0);
  }
}

}  // namespace
}  // namespace spmap::test
