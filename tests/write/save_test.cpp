#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "spmap/load.hpp"
#include "spmap/progress.hpp"
#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

/// Each refusal must name the file, and leave the old one and nothing else.
class RefusedSave : public FileTest {
 protected:
  void SetUp() override { write_file(path, "old"); }
  void TearDown() override {
    EXPECT_EQ(read_text(path), "old");
    EXPECT_EQ(names_in(directory.path()).size(), 1U);
  }

  static Tensor matrix(Numbers indptr, Numbers indices) {
    Numbers values(indices.size(), 1);
    return {Layout::csr, {3, 50}, std::move(indptr), std::move(indices), std::move(values)};
  }
  const Tensor valid = matrix({0, 1, 1, 3}, {4, 0, 49});
};

TEST_F(RefusedSave, FarMoreSamplesThanEntries) {
  const Tensor vast = Tensor::coo({1'000'000'000'000, 3}, Numbers{5, 2}, Numbers{7});
  EXPECT_ERROR(save(path, vast), invalid_argument, path, "'x'", "out of proportion");
}

TEST_F(RefusedSave, IndexOutOfRange) {
  for (const Encoding encoding : {Encoding::plain, Encoding::packed}) {
    for (const std::int64_t index : {50L, -7L, (1L << 32) + 5}) {
      EXPECT_ERROR(save(path, matrix({0, 1, 1, 3}, {4, 0, index}), {.encoding = encoding}),
                   invalid_argument, path, "sample 2", std::to_string(index));
    }
  }
}

TEST_F(RefusedSave, CoordinateOutOfRangeOnAnyAxis) {
  for (const Numbers& place :
       {Numbers{2, 0, 0}, Numbers{0, 3, 0}, Numbers{0, 0, 4}, Numbers{0, 1, -1}}) {
    EXPECT_ERROR(save(path, Tensor::coo({2, 3, 4}, place, Numbers{1})), invalid_argument, path);
  }
}

TEST_F(RefusedSave, RowPointersThatGoDown) {
  EXPECT_ERROR(save(path, matrix({0, 2, 1, 3}, {1, 2, 3})), invalid_argument, path, "sample 1");
  EXPECT_ERROR(save(path, Tensor::ragged(Numbers{0, 2, 1, 3}, Numbers{1, 2, 3})), invalid_argument,
               path, "sample 1");
}

TEST_F(RefusedSave, ArraysThatDoNotFitTheShape) {
  EXPECT_ERROR(save(path, matrix({0, 1, 3}, {1, 2, 3})), invalid_argument, path);
  EXPECT_ERROR(save(path, matrix({0, 1, 2, 4}, {1, 2, 3})), invalid_argument, path);
  EXPECT_ERROR(save(path, matrix({0, 1 << 30, 2, 3}, {1, 2, 3})), invalid_argument, path);
  EXPECT_ERROR(save(path, matrix({-1, 1, 2, 3}, {1, 2, 3})), invalid_argument, path);
  EXPECT_ERROR(save(path, matrix({}, {})), invalid_argument, path);
  EXPECT_ERROR(save(path, Tensor::dense({2, 2}, Numbers{1, 2, 3})), invalid_argument, path);
  EXPECT_ERROR(save(path, Tensor::coo({2, 2}, Numbers{0, 1, 1}, Numbers{1})), invalid_argument,
               path);
}

TEST_F(RefusedSave, ImpossibleShapes) {
  for (const Shape& shape :
       {Shape{}, Shape{-2, 3}, Shape{2, -3}, Shape(9, 1), Shape{1, 1L << 32, 1L << 32}}) {
    EXPECT_ERROR(save(path, Tensor::coo(shape, Numbers{}, Numbers{})), invalid_argument, path)
        << testing::PrintToString(shape);
  }
}

TEST_F(RefusedSave, FieldsOfUnequalLength) {
  EXPECT_ERROR(save(path, Batch{{"x", valid}, {"label", Tensor::dense({2}, Numbers{0, 1})}}),
               invalid_argument, path, "label", "2", "3");
}

TEST_F(RefusedSave, BadFieldNames) {
  EXPECT_ERROR(save(path, Batch{{"twice", valid}, {"twice", valid}}), invalid_argument, path,
               "twice");
  EXPECT_ERROR(save(path, Batch{{"", valid}}), invalid_argument, path);
  EXPECT_ERROR(save(path, Batch{{"\xff", valid}}), invalid_argument, path);
}

TEST_F(RefusedSave, NoFieldsOrTooMany) {
  Batch batch;
  EXPECT_ERROR(save(path, batch), invalid_argument, path);
  for (std::size_t i = 0; i <= kMaxFields; ++i) batch.fields.emplace_back(std::to_string(i), valid);
  EXPECT_ERROR(save(path, batch), invalid_argument, path, "4096");
}

TEST_F(RefusedSave, WrongTypes) {
  Tensor float_indices = valid;
  float_indices.indices = cast(valid.indices, DType::float64);
  EXPECT_ERROR(save(path, float_indices), wrong_type, path, "float64");
  EXPECT_ERROR(save(path, valid, {.index_dtype = DType::int16}), wrong_type, path, "int16");
  EXPECT_ERROR(save(path, Tensor::coo({1, 1L << 40}, Numbers{0, 1L << 39}, Numbers{1}),
                    {.index_dtype = DType::int32}),
               invalid_argument, path, "int32");
}

TEST_F(RefusedSave, AValueThatTheSchemaCannotHold) {
  const Schema schema{{.name = "x", .kind = FieldKind::dense, .dtype = DType::uint8}};
  EXPECT_ERROR(save(path, Tensor::dense({2}, Numbers{1, 300}), {.schema = schema}),
               invalid_argument, path, "300", "uint8");
}

TEST_F(RefusedSave, TextThatIsNotUtf8) {
  const Schema schema{{"x", FieldKind::ragged, DType::uint8, {kAnySize}, Content::utf8}};
  const std::vector<std::string> split_character{"ok", "\xc3", "\xa9"};
  EXPECT_ERROR(save(path, Tensor::strings(split_character), {.schema = schema}), invalid_argument,
               path, "sample 1", "UTF-8");
}

TEST_F(RefusedSave, AttributesThatAreNotAJsonObject) {
  for (const char* attributes : {"[1]", "{", "3", "{\"a\": \"\xff\"}"}) {
    EXPECT_ERROR(save(path, valid, {.attributes = attributes}), invalid_argument, path, "JSON");
  }
}

TEST_F(RefusedSave, DuplicatesOnRequest) {
  EXPECT_ERROR(save(path, matrix({0, 0, 3, 3}, {41, 2, 41}), {.duplicates = Duplicates::error}),
               invalid_argument, path, "sample 1", "41");
}

TEST_F(RefusedSave, DuplicatesWhoseSumOverflows) {
  const Tensor twice = Tensor::coo({1, 1}, Numbers{0, 0, 0, 0}, std::vector<std::int8_t>{100, 100});
  EXPECT_ERROR(save(path, twice), invalid_argument, path, "int8");
}

TEST_F(RefusedSave, AMissingDirectory) {
  const std::filesystem::path target = directory / "missing" / "data.spmap";
  EXPECT_ERROR(save(target, valid), io, target, "No such file");
}

TEST_F(RefusedSave, AFileSystemThatTakesNoMore) {
  Child child([&] {
    const Batch batch = random.batch(500);
    const rlimit limit{10'000, 10'000};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    std::signal(SIGXFSZ, SIG_IGN);
    EXPECT_ERROR(save(path, batch), io, path, "too large");
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(RefusedSave, CancelledFromTheProgressCallback) {
  const Tensor large = Tensor::dense({1 << 20, 8}, std::vector<float>(8 << 20));
  const ProgressScope scope([](const Progress&) { throw std::logic_error("cancelled"); });
  EXPECT_THROW(save(path, large), std::logic_error);
}

TEST_F(RefusedSave, CancelledByAFlag) {
  std::atomic<bool> cancelled = false;
  const std::atomic<bool> never = false;
  const CancelScope outer(cancelled);
  const CancelScope inner(never);
  Writer writer(path);
  writer.extend({{"x", valid}});
  cancelled = true;
  EXPECT_EQ(error_of([&] { writer.finish(); }).value().system_error_number(), ECANCELED);
  EXPECT_ERROR(save(path, valid), io, "interrupted");
}

TEST_F(RefusedSave, TheErrorHasItsPlace) {
  const Error range = error_of([&] { save(path, matrix({0, 1, 1, 3}, {4, 0, 50})); }).value();
  EXPECT_EQ(range.file(), path.string());
  EXPECT_EQ(range.field(), "x");
  EXPECT_EQ(range.sample(), 2);
  EXPECT_EQ(range.cause(), "index 50 is out of range for the shape [50]");

  Writer writer(path, {.schema = {FieldSchema::of("w", valid)},
                       .duplicates = Duplicates::error,
                       .unordered_fields = {"w"}});
  writer.add_entries("w", Numbers{7, 3, 1, 0, 7, 3}, Numbers{1, 1, 1});
  const Error twice = error_of([&] { writer.finish(); }).value();
  EXPECT_EQ(twice.file(), path.string());
  EXPECT_EQ(twice.field(), "w");
  EXPECT_EQ(twice.sample(), 7);
  EXPECT_EQ(twice.place().duplicate, Numbers{3});
}

using Save = FileTest;

TEST_F(Save, ADatasetKeepsItsBytes) {
  const Batch batch = random.batch(20'000);
  Writer writer(path, {.encoding = Encoding::packed, .attributes = R"({"a": 1})", .sync = false});
  writer.extend(batch);
  writer.set_column_names("x", {"a", "b", "c", "d"});
  writer.set_category_names("y", {"no", "yes"});
  writer.finish();
  const std::filesystem::path copy = directory / "copy.spmap";
  save(copy, open(path), {.encoding = Encoding::packed, .sync = false, .threads = 3});
  EXPECT_EQ(open(copy).digest(), open(path).digest());

  const Dataset view = open(path).subset(Numbers{7, 3, 7}).select({"y", "x"});
  save(copy, view, {.attributes = "{}", .sync = false});
  EXPECT_TRUE(same(read_all(open(copy)), read_all(view)));
  EXPECT_EQ(open(copy).attributes(), "{}");
}

TEST_F(Save, ADatasetWithoutASampleAxis) {
  save(path, Tensor::coo({std::int64_t{1} << 40}, Numbers{3, 9}, Numbers{1, 2}));
  save(directory / "copy.spmap", open(path));
  EXPECT_EQ(open(directory / "copy.spmap").digest(), open(path).digest());
}

TEST_F(Save, SortsRowsAndSumsDuplicatesInInputOrder) {
  // In float32, (1e8 + 1) - 1e8 is 0 and (1e8 - 1e8) + 1 is 1.
  save(path, CsrView{{2, 9},
                     Numbers{0, 4, 7},
                     Numbers{5, 2, 5, 5, 3, 3, 3},
                     std::vector<float>{1e8, 7, 1, -1e8, 1e8, -1e8, 1}});
  EXPECT_TRUE(same(load_tensor(path), Tensor::csr({2, 9}, Numbers{0, 2, 3}, Numbers{2, 5, 3},
                                                  std::vector<float>{7, 0, 1})));
}

TEST_F(Save, DoesNotChangeItsInput) {
  Numbers indices{3, 1, 3};
  Numbers values{1, 2, 3};
  save(path, CsrView{{1, 4},
                     Numbers{0, 3},
                     Array::borrow_writable(DType::int64, indices.data(), 3),
                     Array::borrow_writable(DType::int64, values.data(), 3)});
  EXPECT_EQ(indices, (Numbers{3, 1, 3}));
  EXPECT_EQ(values, (Numbers{1, 2, 3}));
}

TEST_F(Save, CanReplaceTheFileThatItReads) {
  const Tensor tensor = random.sparse({300, 40}, DType::float64).csr();
  save(path, tensor);
  const Tensor mapped = load_tensor(path);
  save(path, mapped, {.encoding = Encoding::packed});
  EXPECT_TRUE(same(mapped, tensor));
  EXPECT_TRUE(same(load_tensor(path), tensor));
}

TEST_F(Save, SerializeGivesTheSameBytes) {
  const Batch batch = random.batch(400);
  for (const Encoding encoding : {Encoding::plain, Encoding::packed}) {
    const WriteOptions options{.encoding = encoding, .attributes = R"({"a": 1})"};
    const WriteSummary summary = save(path, batch, options);
    EXPECT_EQ(summary.samples, 400);
    EXPECT_EQ(summary.size_bytes, std::filesystem::file_size(path));
    EXPECT_TRUE(read_file(path) == serialize(batch, options));
  }
}

}  // namespace
}  // namespace spmap::test
