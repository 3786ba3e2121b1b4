// Names and column data as they pass through options, copies, appends and jobs. The rules for each
// type of entry are tested from Python.

#include <cmath>

#include "spmap/dataset_job.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

using Strings = std::vector<std::string>;

class ColumnData : public FileTest {
 protected:
  static Dataset entry(const std::string& name, Numbers items) {
    return restore(serialize(Batch{{name, Tensor::dense({std::ssize(items)}, items)}}));
  }

  /// One sample with the value 1 in its last column.
  static Batch sample(std::int64_t width) {
    return {{"x", Tensor::csr({1, width}, Numbers{0, 1}, Numbers{width - 1}, Numbers{1})}};
  }

  static WriteOptions appending(Strings names = {}, std::optional<Dataset> data = std::nullopt) {
    WriteOptions options{
        .schema = {{.name = "x", .dtype = DType::int64, .sample_shape = {kAnySize}}},
        .sync = false,
        .append = true,
        .column_names = {{"x", std::move(names)}}};
    if (data) options.column_data.emplace("x", *data);
    return options;
  }

  /// NaN comes as -1.
  static Numbers items_of(const Dataset& data, const std::string& name) {
    const Array values = cast(data["x"].column_data()[name].load(true).values, DType::float64);
    Numbers items;
    for (const double item : values.as<double>()) {
      items.push_back(std::isnan(item) ? -1 : static_cast<std::int64_t>(item));
    }
    return items;
  }
};

TEST_F(ColumnData, CopiesKeepItUnlessTheOptionsGiveOther) {
  save(path, sample(2),
       {.column_names = {{"x", {"a", "b"}}}, .column_data = {{"x", entry("n", {5, 6})}}});
  const Dataset data = open(path);
  EXPECT_EQ(serialize(data), read_file(path));
  save(directory / "shards", concatenate({data, data}), {.shard_size_bytes = 1});
  EXPECT_EQ(items_of(open(directory / "shards"), "n"), (Numbers{5, 6}));

  const Dataset other = restore(serialize(data, {.column_data = {{"x", entry("m", {7, 8})}}}));
  EXPECT_EQ(other["x"].column_names(), (Strings{"a", "b"}));
  EXPECT_EQ(items_of(other, "m"), (Numbers{7, 8}));
  EXPECT_FALSE(other["x"].column_data().contains("n"));
  EXPECT_EQ(serialize(data, {.column_names = {{"x", {}}}, .column_data = {{"x", data.select({})}}}),
            serialize(sample(2)));
}

TEST_F(ColumnData, IsReadFromTheMappingItself) {
  const Bytes file = serialize(sample(2), {.column_data = {{"x", entry("n", {5, 6})}}});
  const Array items = restore(std::span(file))["x"].column_data()["n"].load().values;
  EXPECT_TRUE(items.data() > file.data() && items.data() < file.data() + file.size());
}

TEST_F(ColumnData, WhatDoesNotSuitIsRefusedAndTheOldContentStays) {
  save(path, sample(2));
  const Bytes before = read_file(path);
  const auto saving = [&](const WriteOptions& options) { save(path, sample(3), options); };
  const Dataset two = entry("n", {5, 6});
  EXPECT_ERROR(saving({.column_data = {{"x", two}}}), invalid_argument, path, "'x'", "2 items");
  EXPECT_ERROR(saving({.column_data = {{"z", two}}}), unknown_field, path, "'z'");
  EXPECT_ERROR(saving({.column_names = {{"x", {"a"}}}}), invalid_argument, "1 column names");
  EXPECT_ERROR(saving({.category_names = {{"x", {"a"}}}}), invalid_argument, "sample 0", "code 1");
  WriteOptions open_width = appending({}, two);
  open_width.append = false;
  EXPECT_ERROR(saving(open_width), invalid_argument, "2 items of column data for 3 columns");
  const Dataset nested = restore(serialize(sample(2), {.column_data = {{"x", two}}}));
  EXPECT_ERROR(saving({.column_data = {{"x", nested}}}), invalid_argument, "of its own");
  EXPECT_EQ(read_file(path), before);
}

TEST_F(ColumnData, AppendsKeepAndMergeIt) {
  save(path, sample(2), appending({"a", "b"}, entry("n", {5, 6})));
  save(path, sample(3), appending());
  EXPECT_EQ(items_of(open(path), "n"), (Numbers{5, 6, -1}));
  const Dataset copy = restore(serialize(open(path)));
  EXPECT_EQ(copy["x"].column_names(), (Strings{"a", "b"}));
  EXPECT_EQ(items_of(copy, "n"), (Numbers{5, 6, -1}));

  save(path, sample(4), appending({}, entry("m", {1, 2, 3, 4})));
  EXPECT_EQ(items_of(open(path), "n"), (Numbers{5, 6, -1, -1}));
  save(path, sample(1), appending({}, entry("n", {9, 8, 7, 6})));
  EXPECT_EQ(items_of(open(path), "n"), (Numbers{9, 8, 7, 6}));
  EXPECT_EQ(items_of(open(path), "m"), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(open(path)["x"].column_data()["n"].dtype(), DType::int64);
  EXPECT_NO_THROW(open(path).verify());
}

TEST_F(ColumnData, AnAppendThatRepeatsItTakesNoRoomForIt) {
  const WriteOptions options = appending({}, entry("n", range(0, 1000)));
  EXPECT_GT(save(path, sample(1000), options).size_bytes, 8000U);
  EXPECT_LT(save(path, sample(1000), options).size_bytes, 1000U);
  EXPECT_EQ(items_of(open(path), "n"), range(0, 1000));
}

TEST_F(ColumnData, ADigestNeverGivesOtherColumnData) {
  Strings digests;
  for (const std::optional<Dataset>& data : {std::optional<Dataset>(),
                                             {entry("n", {1, 2})},
                                             {entry("m", {3, 4})},
                                             {entry("n", {5, 6})}}) {
    save(path, sample(2), appending({}, data));
    digests.push_back(open(path).digest());
  }
  const auto as_it_was = [&](int step) { return open(path, {.digest = digests[step]}); };
  EXPECT_TRUE(as_it_was(0)["x"].column_data().fields().empty());
  EXPECT_FALSE(as_it_was(1)["x"].column_data().contains("m"));
  EXPECT_EQ(items_of(as_it_was(2), "n"), (Numbers{1, 2}));
  EXPECT_EQ(items_of(as_it_was(2), "m"), (Numbers{3, 4}));
  EXPECT_EQ(items_of(as_it_was(3), "n"), (Numbers{5, 6}));

  save(path, sample(2), {.shard_size_bytes = 99, .column_data = {{"x", entry("n", {1, 2})}}});
  digests = {open(path).digest()};
  save(path, sample(2), {.shard_size_bytes = 99, .column_data = {{"x", entry("n", {1, 3})}}});
  EXPECT_ERROR(as_it_was(0), corrupt, "content has changed");
}

TEST_F(ColumnData, ItemsGoWithTheirColumnsWhenAnAppendIsRenumbered) {
  save(path, sample(1), appending({"a"}, entry("n", {1})));
  Writer slow(path, appending({"a", "late"}, entry("n", {1, 30})));
  slow.extend(sample(2));
  save(path, sample(2), appending({"a", "early"}, entry("n", {1, 20})));
  save(path, sample(2), appending({"a", "early"}, entry("m", {7, 8})));
  slow.finish();

  const Dataset data = open(path);
  EXPECT_EQ(data["x"].column_names(), (Strings{"a", "early", "late"}));
  EXPECT_EQ(numbers_of(data["x"].gather(Numbers{3}).indices), Numbers{2});
  EXPECT_EQ(items_of(data, "n"), (Numbers{1, 20, 30}));
  EXPECT_EQ(data["x"].column_data()["n"].dtype(), DType::int64);
  EXPECT_EQ(items_of(data, "m"), (Numbers{7, 8, -1}));
}

TEST_F(ColumnData, AJobMergesThatOfItsParts) {
  save(path, sample(1), appending({"a"}, entry("old", {1})));
  DatasetJob job(path, {.append = true});
  Strings shards;
  for (const char* name : {"n", "n", "m"}) {
    WriteOptions options = appending({"a", "b"}, entry(name, {5, 6}));
    options.job_part = std::ssize(shards);
    shards.push_back(save(path, sample(2), options).shards.at(0));
  }
  job.commit(shards);
  const Dataset data = open(path);
  EXPECT_EQ(items_of(data, "old"), (Numbers{1, -1}));
  EXPECT_EQ(items_of(data, "n"), (Numbers{5, 6}));
  EXPECT_EQ(items_of(data, "m"), (Numbers{5, 6}));
  EXPECT_NO_THROW(data.verify());
}

}  // namespace
}  // namespace spmap::test
