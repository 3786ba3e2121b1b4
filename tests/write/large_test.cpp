#include "support/storage.hpp"

namespace spmap::test {
namespace {

using LargeFile = FileTest;

// Writes 11 GB.
TEST_F(LargeFile, HoldsMoreThan2To31Entries) {
  if (!long_tests_enabled()) GTEST_SKIP() << "set SPMAP_LONG_TESTS=1";
  constexpr std::int64_t kWidth = 1 << 20;
  constexpr std::int64_t kSamples = 2050;
  const Array indices = index_array(range(0, kWidth), DType::int32);
  const Array values = cast(random.rows(kWidth + kSamples, 256), DType::uint8);
  const auto sample = [&](std::int64_t row) {
    return Tensor::csr({1, kWidth}, Numbers{0, kWidth}, indices, values.slice(row, kWidth));
  };

  Writer writer(path, {.sync = false});
  for (std::int64_t row = 0; row < kSamples; ++row) writer.extend({{"x", sample(row)}});
  writer.finish();

  for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
    const Field x = open(path, {.io = io})["x"];
    EXPECT_EQ(x.nnz(), kSamples * kWidth);
    EXPECT_GT(x.nnz(), std::int64_t{1} << 31);
    for (const std::int64_t row : {0, 2047, 2048, 2049}) {
      EXPECT_TRUE(same(x.gather(Numbers{row}), sample(row))) << row;
      EXPECT_TRUE(same(x.view(row), sample(row))) << row;
    }
  }
  EXPECT_EQ(open(path)["x"].load().indptr.as<std::int64_t>().back(), kSamples * kWidth);
  EXPECT_NO_THROW(open(path).verify());
}

}  // namespace
}  // namespace spmap::test
