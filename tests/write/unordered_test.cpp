#include "support/storage.hpp"

namespace spmap::test {
namespace {

class Unordered : public FileTest, public testing::WithParamInterface<std::size_t> {
 protected:
  WriteOptions options_for(const Shape& sample_shape, DType dtype) const {
    return {.schema = {{.name = "x", .dtype = dtype, .sample_shape = sample_shape}},
            .sync = false,
            .unordered_fields = {"x"},
            .memory_bytes = GetParam()};
  }

  /// Adds the entries of `coo` in a random order, a few at a time.
  void add_shuffled(Writer& writer, const Tensor& coo) {
    const std::int64_t count = std::ssize(coo.values);
    const Tensor places = Tensor::dense({count, std::ssize(coo.shape)}, coo.indices);
    const Tensor values = Tensor::dense({count}, coo.values);
    const Numbers order = random.permutation(count);
    for (std::int64_t first = 0; first < count; first += 3000) {
      const auto some =
          std::span(order).subspan(first, std::min<std::int64_t>(3000, count - first));
      writer.add_entries("x", take(places, some).values, take(values, some).values);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Budget, Unordered, testing::Values(1 << 14, 256 << 20));

TEST_P(Unordered, GivesTheBytesOfAnOrderedSave) {
  for (const DType dtype : {DType::uint8, DType::float32, DType::complex128}) {
    const DenseReference tensor = random.sparse({500, 6, 20}, dtype);
    WriteOptions options = options_for({6, 20}, dtype);
    options.samples = 500;
    options.encoding = dtype == DType::uint8 ? Encoding::packed : Encoding::plain;
    Writer writer(path, options);
    add_shuffled(writer, tensor.coo());
    writer.finish();
    EXPECT_TRUE(read_file(path) == serialize(tensor.csr(), {.encoding = options.encoding}))
        << dtype;
  }
}

TEST_P(Unordered, SumsDuplicatesInInputOrderAcrossSpills) {
  std::vector<float> sums(30 * 10);
  Writer writer(path, options_for({10}, DType::float32));
  for (int call = 0; call < 100; ++call) {
    Numbers places;
    std::vector<float> values;
    for (const std::int64_t cell : random.rows(500, 300)) {
      places.insert(places.end(), {cell / 10, cell % 10});
      values.push_back(static_cast<float>(1 + random.below(1L << (1 + random.below(30)))) / 7);
      sums[cell] += values.back();
    }
    writer.add_entries("x", places, values);
  }
  writer.finish();
  EXPECT_TRUE(same(open(path)["x"].gather(range(0, 30), {.layout = Layout::dense}),
                   Tensor::dense({30, 10}, sums)));
}

TEST_P(Unordered, RefusesDuplicatesThatAreFarApart) {
  WriteOptions options = options_for({100}, DType::int64);
  options.duplicates = Duplicates::error;
  Writer writer(path, options);
  writer.add_entries("x", Numbers{777, 42}, Numbers{1});
  add_shuffled(writer, random.sparse({500, 100}, DType::int64).coo());
  writer.add_entries("x", Numbers{777, 42}, Numbers{1});
  EXPECT_ERROR(writer.finish(), invalid_argument, path, "777", "42");
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

TEST_P(Unordered, FindsTheShapeFromTheEntries) {
  Writer writer(path, options_for({kAnySize}, DType::int64));
  writer.add_entries("x", Numbers{3, 1L << 50, 0, 2}, Numbers{5, 6});
  writer.finish();
  EXPECT_TRUE(same(open(path)["x"].load(), Tensor::csr({4, (1L << 50) + 1}, Numbers{0, 1, 1, 1, 2},
                                                       Numbers{2, 1L << 50}, Numbers{6, 5})));
}

TEST_P(Unordered, LinesUpWithOrderedFieldsInShards) {
  const DenseReference tensor = random.sparse({300, 40}, DType::float32);
  const Batch expected{{"x", tensor.csr()}, {"y", Tensor::dense({300}, range(0, 300))}};
  WriteOptions options = options_for({40}, DType::float32);
  options.schema.push_back(FieldSchema::of("y", expected["y"]));
  options.shard_size_bytes = 8000;
  Writer writer(path, options);
  writer.extend({expected.fields[1]});
  add_shuffled(writer, tensor.coo());
  EXPECT_GT(writer.finish().shards.size(), 1U);
  EXPECT_TRUE(same(read_all(open(path)), expected));
}

TEST_P(Unordered, RefusedEntriesLeaveTheWriterAsItWas) {
  WriteOptions options = options_for({5}, DType::int8);
  options.samples = 3;
  Writer writer(path, options);
  for (const Numbers& places :
       {Numbers{0, 0, 0, 5}, Numbers{0, 0, 3, 0}, Numbers{0, 0, -1, 0}, Numbers{0, 0, 1}}) {
    EXPECT_ERROR(writer.add_entries("x", places, Numbers{1, 1}), invalid_argument, path);
  }
  EXPECT_ERROR(writer.add_entries("x", Numbers{0, 0}, Numbers{128}), invalid_argument, path, "128");
  EXPECT_THROW(writer.add_entries("z", Numbers{0, 0}, Numbers{1}), Error);
  writer.add_entries("x", std::vector<std::int32_t>{1, 4}, Numbers{9});
  writer.finish();
  EXPECT_TRUE(same(open(path)["x"].load(), Tensor::csr({3, 5}, Numbers{0, 0, 1, 1}, Numbers{4},
                                                       std::vector<std::int8_t>{9})));
}

TEST_P(Unordered, EntriesPastTheOtherFieldsAreNotDropped) {
  WriteOptions options = options_for({5}, DType::int64);
  options.schema.push_back({.name = "y", .kind = FieldKind::dense});
  Writer writer(path, options);
  writer.add_entries("x", Numbers{2, 0}, Numbers{1});
  writer.extend({{"y", Tensor::dense({2}, Numbers{0, 1})}});
  EXPECT_ERROR(writer.finish(), invalid_argument, path);
}

TEST_P(Unordered, SumsRowsThatAreLargerThanTheBudgetInInputOrder) {
  constexpr std::int64_t kEntries = 120'000;
  Numbers places;
  std::vector<float> values;
  for (std::int64_t i = 0; i < kEntries; ++i) {
    places.insert(places.end(), {i % 1000 == 0 ? i / 1000 % 4 : 2, i % 7});
    values.push_back(1.0F / static_cast<float>(i % 1013 + 1));
  }
  Writer writer(path, options_for({7}, DType::float32));
  writer.add_entries("x", places, values);
  EXPECT_EQ(writer.finish().duplicates_summed, kEntries - 28);
  EXPECT_EQ(read_file(path), serialize(Tensor::coo({4, 7}, places, values)));
}

}  // namespace
}  // namespace spmap::test
