#include <algorithm>

#include "spmap/tensor.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

TEST(Pad, SortsEntriesAndFillsWithZeros) {
  const Tensor unsorted =
      Tensor::coo({3, 2, 3}, Numbers{2, 1, 2, 0, 0, 1, 2, 0, 0, 2, 1, 2}, Numbers{1, 2, 3, 4});
  const Tensor padded = to_format(unsorted, {.dtype = DType::int32, .pad = 2});
  EXPECT_EQ(padded.layout, Layout::padded);
  EXPECT_EQ(padded.shape, (Shape{3, 2}));
  EXPECT_EQ(padded.dtype(), DType::int32);
  EXPECT_EQ(numbers_of(padded.indptr), (Numbers{0, 1, 1, 3}));
  EXPECT_EQ(numbers_of(padded.indices), (Numbers{1, 0, 0, 0, 0, 5}));
  EXPECT_EQ(numbers_of(padded.values), (Numbers{2, 0, 0, 0, 3, 5}));
}

TEST(Pad, KeepsTheShapeOfRaggedItems) {
  const Tensor padded = to_format(Tensor::ragged(Numbers{0, 1, 3}, Numbers{1, 2, 3, 4, 5, 6}, {2}),
                                  {.layout = Layout::padded, .pad = 3});
  EXPECT_EQ(padded.shape, (Shape{2, 3, 2}));
  EXPECT_TRUE(padded.indices.empty());
  EXPECT_EQ(numbers_of(padded.values), (Numbers{1, 2, 0, 0, 0, 0, 3, 4, 5, 6, 0, 0}));
}

TEST(Pad, TheIndexTypeFollowsFromTheSampleSize) {
  for (const std::int64_t size : {std::int64_t{INT32_MAX}, std::int64_t{1} << 40}) {
    const Tensor padded =
        to_format(Tensor::csr({1, size}, Numbers{0, 1}, Numbers{size - 1}, Numbers{7}), {.pad = 2});
    EXPECT_EQ(padded.indices.dtype(), size == INT32_MAX ? DType::int32 : DType::int64);
    EXPECT_EQ(numbers_of(padded.indices), (Numbers{size - 1, 0}));
  }
}

TEST(Pad, RefusesWhatContradictsIt) {
  const DenseReference tensor = Random(1).sparse({4, 6}, DType::float32);
  const Tensor csr = tensor.csr();
  EXPECT_ERROR(to_format(csr, {.pad = -1}), invalid_argument, "at least 1");
  EXPECT_ERROR(to_format(csr, {.layout = Layout::padded}), invalid_argument, "at least 1");
  EXPECT_ERROR(to_format(csr, {.layout = Layout::dense, .pad = 6}), invalid_argument, "dense");
  EXPECT_ERROR(to_format(csr, {.layout = Layout::coo, .pad = 6}), invalid_argument, "layout");
  EXPECT_ERROR(to_format(csr, {.axes = {0}, .pad = 6}), invalid_argument, "axes");
  EXPECT_ERROR(to_format(csr, {.pad = INT64_MAX}), invalid_argument, "positions");
  EXPECT_ERROR(to_format(tensor.dense(), {.pad = 6}), invalid_argument, "dense");
}

using PaddedGather = StorageTest;
FOR_EACH_STORAGE(PaddedGather);

TEST_P(PaddedGather, MatchesTheEntriesForEveryTypeAndRank) {
  int rank = 0;
  Tensor padded;  // Reused, so that what an earlier batch left behind must be cleared.
  for (const DType dtype : kAllDTypes) {
    const DenseReference tensor = random.sparse(random.shape(9, rank++ % 4 + 1), dtype);
    const std::int64_t pad = product(std::span(tensor.shape).subspan(1)) + 1;
    const Numbers rows{8, 0, 3, 3};
    stored_field(tensor.csr()).gather(rows, padded, {.pad = pad});

    const Tensor csr = tensor.take(rows).csr();
    const Numbers pointers = numbers_of(csr.indptr);
    const Numbers entries = numbers_of(csr.indices);
    const auto value_bytes = static_cast<std::int64_t>(size_of(dtype));
    Numbers indices(4 * pad);
    Bytes values(4 * pad * value_bytes);
    for (std::int64_t row = 0; row < 4; ++row) {
      const std::int64_t length = pointers[row + 1] - pointers[row];
      std::copy_n(entries.begin() + pointers[row], length, indices.begin() + row * pad);
      std::copy_n(csr.values.data() + pointers[row] * value_bytes, length * value_bytes,
                  values.begin() + row * pad * value_bytes);
    }
    ASSERT_EQ(padded.shape, (Shape{4, pad}));
    ASSERT_EQ(numbers_of(padded.indptr), pointers);
    ASSERT_EQ(numbers_of(padded.indices), indices);
    ASSERT_TRUE(same(Tensor::dense(padded.shape, padded.values),
                     Tensor::dense(padded.shape, array_of(dtype, values))));
  }
}

TEST_P(PaddedGather, ALongerSampleIsNamed) {
  const Field field = stored_field(Tensor::ragged(Numbers{0, 2, 2, 5}, Numbers{1, 2, 3, 4, 5}));
  EXPECT_EQ(field.gather(Numbers{}, {.pad = 2}).shape, (Shape{0, 2}));
  EXPECT_EQ(numbers_of(field.gather(Numbers{1, 0}, {.pad = 2}).values), (Numbers{0, 0, 1, 2}));
  EXPECT_ERROR(field.gather(Numbers{2, 0}, {.pad = 2}), invalid_argument, "'x'", "sample 2",
               "3 items", "pad is 2");
}

using PaddedTensor = FileTest;

TEST_F(PaddedTensor, IsNeverTakenForAnotherLayout) {
  // Full rows, whose arrays would pass for those of a csr or a dense tensor.
  const Tensor csr =
      Tensor::csr({2, 2}, Numbers{0, 2, 4}, Numbers{0, 1, 0, 1}, Numbers{1, 2, 3, 4});
  const Tensor padded = to_format(csr, {.pad = 2});
  EXPECT_ERROR(save(path, padded), wrong_type, "padded");
  EXPECT_ERROR(to_format(padded, {.layout = Layout::dense}), wrong_type, "padded");
  EXPECT_ERROR(reshape(padded, {2, 1, 2}), wrong_type, "padded");
  Writer writer(path);
  EXPECT_ERROR(writer.extend({{"x", padded}}), wrong_type, "'x'", "padded");
  writer.extend({{"x", csr}});
  EXPECT_EQ(writer.finish().samples, 2);
}

}  // namespace
}  // namespace spmap::test
