#include <cmath>

#include "spmap/load.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

using RoundTrip = StorageTest;
FOR_EACH_STORAGE(RoundTrip);

TEST_P(RoundTrip, SparseFieldsOfEveryTypeRankAndIndexWidth) {
  for (const DType index_dtype : {DType::int32, DType::int64}) {
    for (int rank = 1; rank <= 8; ++rank) {
      Batch batch;
      for (const DType dtype : kAllDTypes) {
        batch.fields.emplace_back(name_of(dtype),
                                  random.sparse(random.shape(6, rank), dtype).csr());
      }
      const Dataset data = stored(batch, {.index_dtype = index_dtype});
      ASSERT_TRUE(same(read_all(data), batch)) << "rank " << rank;
      for (const auto& [name, tensor] : batch.fields) {
        const Field field = data[name];
        ASSERT_TRUE(same(field.load(), tensor)) << name << ", rank " << rank;
        EXPECT_EQ(field.shape(), tensor.shape);
        EXPECT_EQ(field.nnz(), std::ssize(tensor.values));
        EXPECT_EQ(field.encoding(), encoding());
        EXPECT_EQ(field.gather(Numbers{0}).indices.dtype(), index_dtype);
      }
      EXPECT_NO_THROW(data.verify());
    }
  }
}

TEST_P(RoundTrip, DenseAndRaggedFieldsOfEveryTypeAndRank) {
  for (int rank = 1; rank <= 8; ++rank) {
    Batch batch;
    for (const DType dtype : kAllDTypes) {
      const std::string name(name_of(dtype));
      const Shape shape = random.shape(5, rank);
      batch.fields.emplace_back("dense " + name, random.dense(shape, dtype));
      if (rank == 1) continue;
      batch.fields.emplace_back("ragged " + name,
                                random.ragged(5, dtype, Shape(shape.begin() + 2, shape.end())));
    }
    const Dataset data = stored(batch);
    const Numbers rows = random.rows(8, 5);
    ASSERT_TRUE(same(data.gather(rows), take(batch, rows))) << "rank " << rank;
    for (const auto& [name, tensor] : batch.fields) {
      ASSERT_TRUE(same(data[name].load(), tensor)) << name << ", rank " << rank;
      ASSERT_TRUE(same(data[name].view(1, 4), take(tensor, range(1, 4)))) << name;
    }
    EXPECT_NO_THROW(data.verify());
  }
}

TEST_P(RoundTrip, ValuesComeBackBitForBit) {
  const float signalling = std::numeric_limits<float>::signaling_NaN();
  const Tensor tensor =
      Tensor::csr({4, 4}, Numbers{0, 4, 6, 8, 10}, Numbers{0, 1, 2, 3, 0, 1, 0, 1, 0, 1},
                  std::vector<float>{NAN, -NAN, signalling, INFINITY, 0.0F, -0.0F, -0.0F, 1, 0, 0});
  EXPECT_TRUE(same(stored_field(tensor).gather(range(0, 4)), tensor));
}

TEST_P(RoundTrip, StringsAndBytesKeepTheirTag) {
  const Schema schema{{"text", FieldKind::ragged, DType::uint8, {kAnySize}, Content::utf8},
                      {"blob", FieldKind::ragged, DType::uint8, {kAnySize}, Content::bytes},
                      {"x", FieldKind::sparse, DType::int8, {9}, Content::numbers, 1}};
  const Batch batch{{"text", Tensor::strings(std::vector<std::string>{"細胞", ""})},
                    {"blob", Tensor::strings(std::vector<std::string>{"\xff", {'\0'}})},
                    {"x", random.sparse({2, 9}, DType::int8).csr()}};
  const Dataset data = stored(batch, {.schema = schema});
  EXPECT_TRUE(data.schema() == schema);
  EXPECT_TRUE(same(read_all(data), batch));
  EXPECT_EQ(data.attributes(), "{}");
}

TEST_P(RoundTrip, NoSamplesNoEntriesAndEmptyAxesAreValid) {
  for (const Shape& shape :
       {Shape{0, 5}, Shape{5, 5}, Shape{5, 0}, Shape{0, 0}, Shape{2, 3, 0, 4}}) {
    const DenseReference empty = random.sparse(shape, DType::float32, 0);
    const Tensor ragged = Tensor::ragged(Numbers(shape[0] + 1), Numbers{});
    const Batch batch{{"x", empty.csr()}, {"dense", empty.dense()}, {"ragged", ragged}};
    const Dataset data = stored(batch);
    EXPECT_TRUE(same(read_all(data), batch));
    EXPECT_TRUE(same(data.gather(Numbers{}), take(batch, {})));
    for (const auto& [name, tensor] : batch.fields) EXPECT_TRUE(same(data[name].load(), tensor));
    EXPECT_TRUE(same(data["x"].gather(range(0, shape[0]), {.layout = Layout::coo}), empty.coo()));
    EXPECT_TRUE(
        same(data["x"].gather(range(0, shape[0]), {.layout = Layout::dense}), empty.dense()));
    EXPECT_TRUE(data["x"].sum().values.empty());
    EXPECT_NO_THROW(data.verify());
  }
}

TEST_P(RoundTrip, IndicesAreAsWideAsTheSampleNeeds) {
  for (const std::int64_t width : {std::int64_t{INT32_MAX}, (1L << 31) + 1, INT64_MAX}) {
    const Tensor tensor = Tensor::csr({2, width}, Numbers{0, 2, 3},
                                      Numbers{0, width - 1, width - 1}, Numbers{1, 2, 3});
    const Field x = stored_field(tensor);
    EXPECT_EQ(x.index_dtype(), width == INT32_MAX ? DType::int32 : DType::int64);
    EXPECT_TRUE(same(x.gather(range(0, 2)), tensor));
    EXPECT_TRUE(same(x.sum(), Tensor::coo({width}, Numbers{0, width - 1}, Numbers{1, 5})));
  }
}

TEST_P(RoundTrip, ALoneVectorHasNoSampleAxis) {
  const Tensor vector = Tensor::coo({1L << 40}, Numbers{3, 1L << 39}, Numbers{1, 2});
  save(path, vector, {.encoding = encoding()});
  const Dataset data = reopen();
  EXPECT_FALSE(data.has_sample_axis());
  EXPECT_EQ(data["x"].shape(), vector.shape);
  EXPECT_TRUE(same(data["x"].load(), vector));
  EXPECT_ERROR(data.gather(Numbers{0}), wrong_type, path, "sample axis");
  EXPECT_ERROR(data["x"].view(0), wrong_type, path, "sample axis");
  EXPECT_EQ((load<std::int64_t, std::int64_t>(path).indptr().size()), 2U);
}

TEST_P(RoundTrip, TypedLoadCastsOrSaysWhyNot) {
  stored({{"y", Tensor::dense({1}, Numbers{1})},
          {"x", Tensor::csr({1, 9}, Numbers{0, 2}, Numbers{1, 8}, std::vector<float>{2, 0.5})}});
  EXPECT_EQ(load<float>(path).values()[1], 0.5F);
  const auto copy = load<float>(path, {.io = Io::pread});
  EXPECT_EQ(copy.values()[1], 0.5F);
  EXPECT_TRUE(copy.tensor().values.writable());  // A mapping is not.
  const auto wide = load<double, std::int64_t>(path);
  EXPECT_EQ(wide.values()[1], 0.5);
  EXPECT_EQ(wide.indices()[1], 8);
  EXPECT_ERROR(load<std::int32_t>(path), invalid_argument, path, "0.5", "int32");
  EXPECT_ERROR(load<float>(path, {.field = "y"}), wrong_type, path, "dense");
  EXPECT_ERROR(load<float>(path, {.field = "z"}), unknown_field, path, "z");
}

TEST_P(RoundTrip, ALargeFieldLoadsWhole) {
  constexpr std::int64_t kSamples = 1500;
  constexpr std::int64_t kWidth = 1000;
  Numbers indptr = range(0, kSamples + 1);
  Numbers indices = range(0, kSamples * kWidth);
  for (std::int64_t& pointer : indptr) pointer *= kWidth;
  for (std::int64_t& index : indices) index %= kWidth;
  const Tensor tensor = Tensor::csr({kSamples, kWidth}, indptr, indices,
                                    cast(range(0, kSamples * kWidth), DType::float32));
  EXPECT_TRUE(same(stored_field(tensor).load(true), tensor));
}

}  // namespace
}  // namespace spmap::test
