#include "spmap/writer.hpp"
#include "dataset/destination.hpp"

#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class Streaming : public StorageTest {
 protected:
  Writer writer_with(WriteOptions options = {}) {
    options.encoding = encoding();
    options.sync = false;
    return Writer(path, options);
  }
  static Batch one_entry(std::int64_t width, std::int64_t index) {
    return {{"x", Tensor::csr({1, width}, Numbers{0, 1}, Numbers{index}, Numbers{7})}};
  }
  const Schema open_width{{.name = "x", .dtype = DType::int64, .sample_shape = {kAnySize}}};
};
FOR_EACH_STORAGE(Streaming);

TEST_P(Streaming, TakesBatchesOfAnySizeUnderATinyBudget) {
  const Batch batch = random.batch(3000);
  Writer writer = writer_with({.memory_bytes = 1 << 16});
  for (std::int64_t first = 0, size = 0; first < 3000; first += size) {
    size = std::min(random.below(4) == 0 ? random.below(500) : random.below(3), 3000 - first);
    writer.extend(take(batch, range(first, first + size)));
    ASSERT_EQ(writer.samples(), first + size);
  }
  EXPECT_FALSE(std::filesystem::exists(path));
  EXPECT_EQ(writer.finish().samples, 3000);
  EXPECT_TRUE(same(read_all(reopen()), batch));
  EXPECT_EQ(names_in(directory.path()).size(), 1U);
}

TEST_P(Streaming, RefusesAForkedChild) {
  Writer writer = writer_with();
  writer.extend(one_entry(4, 1));
  Child child([&] {
    EXPECT_ERROR(writer.extend(one_entry(4, 2)), invalid_argument, path, "process");
    EXPECT_ERROR(writer.finish(), invalid_argument, path, "process");
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_FALSE(std::filesystem::exists(path));
  writer.finish();
  EXPECT_TRUE(same(read_all(reopen()), one_entry(4, 1)));
}

TEST_P(Streaming, AnOpenWidthDoesNotTakeAMatrixForOneSample) {
  Writer writer = writer_with({.schema = open_width});
  const Batch matrix{{"x", Tensor::dense({1, 2, 3}, range(1, 7))}};
  EXPECT_ERROR(writer.extend(matrix), invalid_argument, path, "[None]", "[2, 3]");
  writer.extend({{"x", Tensor::dense({1, 1, 3}, range(1, 4))}});
  writer.finish();
  EXPECT_EQ(reopen()["x"].shape(), (Shape{1, 3}));
}

TEST_P(Streaming, KeepsNoReferenceToABatch) {
  Numbers indices{1};
  Numbers values{10};
  Writer writer = writer_with();
  for (; indices[0] < 3; ++indices[0], ++values[0]) {
    writer.extend({{"x", Tensor::csr({1, 4}, Numbers{0, 1}, indices, values)}});
  }
  writer.finish();
  EXPECT_TRUE(same(reopen()["x"].load(),
                   Tensor::csr({2, 4}, Numbers{0, 1, 2}, Numbers{1, 2}, Numbers{10, 11})));
}

TEST_P(Streaming, ARefusedBatchLeavesItAsItWas) {
  const Batch batch = random.batch(6);
  const Batch tail = take(batch, range(4, 6));
  const auto with = [&](std::size_t position, const Batch::Field& field) {
    Batch changed = tail;
    changed.fields.resize(std::max(changed.fields.size(), position + 1));
    changed.fields[position] = field;
    return changed;
  };
  Writer writer = writer_with();
  writer.extend(take(batch, range(0, 4)));

  const Tensor outside = Tensor::csr({2, 4, 25}, Numbers{0, 0, 1}, Numbers{100}, Numbers{1});
  EXPECT_ERROR(writer.extend(with(0, {"x", outside})), invalid_argument, path, "sample 5");
  EXPECT_ERROR(writer.extend(with(0, {"x", random.sparse({2, 99}, DType::float32).csr()})),
               invalid_argument, path, "99", "4, 25");
  const Tensor overflow = Tensor::ragged(Numbers{0, 0, 1}, Numbers{1 << 20});
  EXPECT_ERROR(writer.extend(with(2, {"tokens", overflow})), invalid_argument, path, "tokens");
  EXPECT_ERROR(writer.extend(with(1, {"y", tail["tokens"]})), wrong_type, path, "ragged");
  EXPECT_ERROR(writer.extend(with(3, {"extra", tail["y"]})), invalid_argument, path, "extra");
  EXPECT_ERROR(writer.extend({tail.fields[0], tail.fields[1]}), invalid_argument, path, "tokens");

  writer.extend({tail.fields[2], tail.fields[0], tail.fields[1]});
  writer.finish();
  EXPECT_TRUE(read_file(path) == serialize(batch, {.encoding = encoding()}));
}

TEST_P(Streaming, ARefusedFirstBatchFixesNoSchema) {
  Writer writer = writer_with();
  EXPECT_THROW(writer.extend(one_entry(5, 5)), Error);
  EXPECT_TRUE(writer.schema().empty());
  writer.extend(one_entry(9, 5));
  writer.finish();
  EXPECT_TRUE(same(read_all(reopen()), one_entry(9, 5)));
}

TEST_P(Streaming, ConvertsBatchesToTheSchema) {
  Writer writer = writer_with({.schema = {{.name = "x", .sample_shape = {2, 2}}}});
  writer.extend({{"x", Tensor::dense({1, 4}, Numbers{0, 3, 0, 4})}});
  writer.extend({{"x", Tensor::coo({1, 2, 2}, Numbers{0, 1, 0}, std::vector<double>{0.1})}});
  writer.finish();
  EXPECT_TRUE(same(reopen()["x"].load(), Tensor::csr({2, 2, 2}, Numbers{0, 2, 3}, Numbers{1, 3, 2},
                                                     std::vector<float>{3, 4, 0.1F})));
}

TEST_P(Streaming, AnOpenWidthGrowsPast32Bits) {
  Writer writer = writer_with({.schema = open_width, .memory_bytes = 1 << 16});
  constexpr std::int64_t kNarrow = 40'000;
  writer.extend({{"x", Tensor::csr({kNarrow, kNarrow}, range(0, kNarrow + 1), range(0, kNarrow),
                                   range(0, kNarrow))}});
  writer.extend(one_entry(1L << 40, (1L << 40) - 1));
  writer.extend(one_entry(3, 2));
  writer.finish();

  const Field x = reopen()["x"];
  EXPECT_TRUE(x.has_open_width());
  EXPECT_EQ(x.index_dtype(), DType::int64);
  EXPECT_TRUE(
      same(x.gather(Numbers{1, kNarrow - 1, kNarrow, kNarrow + 1}),
           Tensor::csr({4, 1L << 40}, range(0, 5), Numbers{1, kNarrow - 1, (1L << 40) - 1, 2},
                       Numbers{1, kNarrow - 1, 7, 7})));
}

TEST_P(Streaming, ARefusedBatchDoesNotGrowTheWidth) {
  Schema schema = open_width;
  schema.push_back({.name = "y", .kind = FieldKind::dense, .dtype = DType::uint8});
  const auto labelled = [](Batch batch, std::int64_t label) {
    batch.fields.emplace_back("y", Tensor::dense({1}, Numbers{label}));
    return batch;
  };
  Writer writer = writer_with({.schema = schema});
  writer.extend(labelled(one_entry(5, 4), 1));
  EXPECT_THROW(writer.extend(labelled(one_entry(500, 499), -1)), Error);
  writer.finish();
  EXPECT_EQ(reopen()["x"].shape(), (Shape{1, 5}));
}

TEST_P(Streaming, FinishesWithoutSamplesOrEvenFields) {
  writer_with({.schema = open_width}).finish();
  EXPECT_EQ(reopen()["x"].shape(), (Shape{0, 0}));
  writer_with().finish();
  EXPECT_EQ(reopen().size(), 0);
  EXPECT_TRUE(reopen().fields().empty());
}

TEST_P(Streaming, ChecksTheDeclaredNumberOfSamples) {
  for (const std::int64_t given : {11, 13}) {
    Writer writer = writer_with({.samples = 12});
    const auto write = [&] {
      writer.extend(random.batch(given));
      writer.finish();
    };
    EXPECT_ERROR(write(), invalid_argument, path, "12");
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

TEST_P(Streaming, AnAbandonedWriterLeavesNothing) {
  writer_with({.memory_bytes = 1 << 16}).extend(random.batch(2000));
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

TEST_P(Streaming, AFinishedWriterRefusesMore) {
  Writer writer = writer_with();
  writer.extend(one_entry(5, 4));
  writer.finish();
  EXPECT_ERROR(writer.extend(one_entry(5, 4)), invalid_argument, path);
  EXPECT_ERROR(writer.finish(), invalid_argument, path);
  EXPECT_EQ(reopen().size(), 1);
}

TEST_P(Streaming, KeepsNamesAndAttributes) {
  const std::vector<std::string> columns{"α", "", "tab\there", std::string(5000, 'c')};
  const std::vector<std::string> categories{"cat", "dog"};
  Writer writer = writer_with({.attributes = R"({"replaced":true})"});
  writer.extend(random.batch(2));
  writer.set_column_names("x", columns);
  writer.set_category_names("y", categories);
  writer.set_attributes(R"({"source":"é"})");
  EXPECT_ERROR(writer.set_column_names("z", columns), unknown_field, "z");
  writer.finish();

  const Dataset data = reopen();
  EXPECT_EQ(data["x"].column_names(), columns);
  EXPECT_EQ(data["y"].category_names(), categories);
  EXPECT_TRUE(data["x"].category_names().empty());
  EXPECT_EQ(data.attributes(), R"({"source":"é"})");
}

TEST_P(Streaming, ColumnNamesMustMatchTheWidth) {
  Writer writer = writer_with();
  writer.extend(one_entry(5, 4));
  const auto name_and_finish = [&] {
    writer.set_column_names("x", {"a", "b"});
    writer.finish();
  };
  EXPECT_ERROR(name_and_finish(), invalid_argument, path, "2", "5");
}

using Unpublished = FileTest;

TEST_F(Unpublished, SamplesComeBackAndLeaveNothing) {
  const Batch batch = random.batch(500);
  for (const std::uint64_t shard_size_bytes : {0, 10'000}) {
    {
      Writer writer(path, {.shard_size_bytes = shard_size_bytes});
      writer.extend(batch);
      std::int64_t duplicates = 0;
      EXPECT_TRUE(same(read_all(detail::open_unpublished(writer, duplicates)), batch));
      EXPECT_ERROR(writer.finish(), invalid_argument, "has finished");
    }
    EXPECT_TRUE(names_in(directory.path()).empty());
  }
}

TEST_F(Unpublished, EntriesComeBackSorted) {
  const Tensor sorted = Tensor::csr({2, 5}, Numbers{0, 1, 2}, Numbers{4, 3}, Numbers{8, 7});
  Writer writer(path, {.schema = {FieldSchema::of("x", sorted)}, .unordered_fields = {"x"}});
  writer.add_entries("x", Numbers{1, 3, 0, 4, 1, 3}, Numbers{5, 8, 2});
  std::int64_t duplicates = 0;
  EXPECT_TRUE(same(detail::open_unpublished(writer, duplicates)["x"].load(), sorted));
  EXPECT_EQ(duplicates, 1);
}

}  // namespace
}  // namespace spmap::test
