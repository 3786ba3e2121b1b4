// Column data with valid checksums and a wrong structure: one test for each fault.

#include "layout/forgery.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class WrongColumnData : public FileTest {
 protected:
  static Bytes entries_for(std::int64_t columns) {
    return serialize(Batch{{"n", Tensor::dense({columns}, range(0, columns))}});
  }

  /// A file whose field "x", of 4 columns, has these bytes as its column data.
  static Forgery holding(const Bytes& inner) {
    const Array bytes = Array::borrow(DType::uint8, inner.data(), inner.size());
    Forgery file(serialize(Batch{{"x", Tensor::dense({1, 4}, range(0, 4))},
                                 {"y", Tensor::dense({1}, range(0, 1))},
                                 {"inner", Tensor::dense({1, std::ssize(inner)}, bytes)}}));
    file.field("x").column_data = file.field("inner").values;
    file.metadata.fields.pop_back();
    return file;
  }

  /// The samples stay readable.
  void expect_refused(const Bytes& inner, const std::string& cause) const {
    write_file(path, holding(inner).seal());
    for (const Io io : {Io::mmap, Io::pread}) {
      const Dataset data = open(path, {.io = io});
      EXPECT_TRUE(same(data["x"].load(true), Tensor::dense({1, 4}, range(0, 4))));
      EXPECT_ERROR(data["x"].column_data(), corrupt, path, "'x'", "column data", cause);
      EXPECT_ERROR(data.verify(), corrupt, path, "'x'", "column data", cause);
    }
  }
};

TEST_F(WrongColumnData, NoneIfTheBlockIsASoundFile) {
  const Dataset data = restore(holding(entries_for(4)).seal());
  EXPECT_TRUE(same(read_all(data["x"].column_data()), read_all(restore(entries_for(4)))));
  EXPECT_NO_THROW(data.verify());
}

TEST_F(WrongColumnData, NoFile) { expect_refused(Bytes(200, std::byte{'a'}), "not an spmap file"); }

TEST_F(WrongColumnData, MoreItemsThanColumns) { expect_refused(entries_for(5), "5 items for 4"); }

TEST_F(WrongColumnData, Nested) { expect_refused(holding(entries_for(4)).seal(), "of its own"); }

TEST_F(WrongColumnData, AManifest) {
  expect_refused(read_file(source_dir() / "format/golden/names.dataset.spmap/MANIFEST"),
                 "one file of samples");
}

TEST_F(WrongColumnData, NoSampleAxis) {
  expect_refused(serialize(Tensor::coo({4}, Numbers{1}, Numbers{1})), "one file of samples");
}

TEST_F(WrongColumnData, AWrongPlace) {
  Forgery file = holding(entries_for(4));
  const std::int64_t block = file.field("x").column_data;
  file.field("x").column_names = block;
  EXPECT_ERROR(restore(file.seal()), corrupt, "'x'", "overlaps");
  file.field("x").column_names = -1;
  file.field("x").column_data = file.field("y").values;
  EXPECT_ERROR(restore(file.seal()), corrupt, "'x'", "too small");
  file.field("x").column_data = 99;
  EXPECT_ERROR(restore(file.seal()), corrupt, "'x'", "does not exist");
  file.field("x").column_data = -1;
  file.field("y").column_data = block;
  EXPECT_ERROR(restore(file.seal()), corrupt, "'y'", "cannot use");
}

TEST_F(WrongColumnData, VerifyLooksAtEveryItem) {
  const Tensor text = Tensor::strings(std::vector<std::string>{"a", "b", "c", "d"});
  FieldSchema schema = FieldSchema::of("symbol", text);
  schema.content = Content::utf8;
  Forgery inner(serialize(text, {.schema = {schema}}));
  inner.block<std::uint8_t>(inner.field("symbol").values)[2] = 0xFF;
  const Dataset data = restore(holding(inner.seal()).seal());
  EXPECT_ERROR(data.verify(), corrupt, "'x'", "entry 'symbol', column 2", "UTF-8");
  const CheckReport report = data.check();
  ASSERT_EQ(report.damage.size(), 1U);
  EXPECT_EQ(report.damage[0].first_sample, report.damage[0].last_sample);
}

}  // namespace
}  // namespace spmap::test
