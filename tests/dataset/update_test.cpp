// update() of files and directories. The forms that Python accepts are tested from Python, and
// failing system calls in tests/faults.

#include "spmap/update.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <set>
#include <thread>

#include "dataset/storage.hpp"
#include "spmap/dataset_job.hpp"
#include "spmap/loader.hpp"
#include "spmap/progress.hpp"
#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

Tensor counting(std::int64_t first, std::int64_t count) {
  return Tensor::dense({count}, range(first, first + count));
}

Dataset in_memory(const Batch& batch, const WriteOptions& options = {}) {
  return restore(serialize(batch, options));
}

Numbers all_of(const Field& field) { return numbers_of(field.load(true).values); }

Texts names_of(const Dataset& data) {
  Texts names;
  for (const Field& field : data.fields()) names.push_back(field.name());
  return names;
}

Texts numbered(const std::string& start, int count) {
  Texts names;
  for (int i = 0; i < count; ++i) names.push_back(start + std::to_string(i));
  return names;
}

/// Runs `action` once, at the first report of progress.
ProgressScope meanwhile(std::function<void()> action) {
  return ProgressScope([action = std::move(action)](const Progress&) mutable {
    if (action) std::exchange(action, nullptr)();
  });
}

/// Runs for a file, and for a directory of several shards.
class Update : public FileTest, public testing::WithParamInterface<bool> {
 protected:
  Update() { store(batch); }

  void store(const Batch& samples, WriteOptions options = {}) const {
    options.sync = false;
    options.shard_size_bytes = GetParam() ? 2000 : 0;
    save(path, samples, options);
  }
  void store_annotated() const {
    store(batch,
          {.attributes = R"({"a":1,"b":2})",
           .column_names = {{"x", numbered("c", 4)}},
           .category_names = {{"y", numbered("k", 30)}},
           .column_data = {{"x", in_memory({{"n", counting(0, 4)}, {"m", counting(4, 4)}})}}});
  }
  Dataset updated(UpdateOptions options) const {
    options.sync = false;
    update(path, options);
    Dataset data = open(path);
    data.verify();
    return data;
  }

  Batch batch = random.batch(30);
};

INSTANTIATE_TEST_SUITE_P(, Update, testing::Bool(),
                         [](const auto& info) { return info.param ? "directory" : "file"; });

TEST_P(Update, AddsReplacesAndDropsFieldsOfEveryKind) {
  const Batch other = random.batch(30);
  const Dataset before = open(path);
  updated({.fields = {{"words", in_memory(other)["tokens"]}},
           .tensors = {{"y", counting(100, 30)}, {"z", other["x"]}},
           .drop = {"tokens"}});
  const Batch expected{
      {"x", batch["x"]}, {"y", counting(100, 30)}, {"words", other["tokens"]}, {"z", other["x"]}};
  const Numbers rows = random.rows(100, 30);
  for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
    const Dataset data = open(path, {.io = io});
    EXPECT_TRUE(same(data.gather(rows), take(expected, rows))) << io;
    EXPECT_TRUE(same(data["z"].load(), other["x"])) << io;
    EXPECT_EQ(serialize(data), serialize(expected)) << io;
    EXPECT_TRUE(same(read_all(concatenate({data.slice(20, 30), data.slice(0, 2)})),
                     take(expected, Numbers{20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 0, 1})));
  }
  EXPECT_TRUE(same(read_all(before), batch));
}

TEST_P(Update, TakesAViewOfTheDataItself) {
  store(batch, {.encoding = Encoding::packed});
  const Field top = open(path)["x"].top_k(2);
  const Dataset data = updated({.fields = {{"x", top}, {"copy", top}}});
  EXPECT_TRUE(same(data["x"].load(), top.load()));
  EXPECT_EQ(data["copy"].encoding(), Encoding::packed);
}

TEST_P(Update, MergesColumnDataAndAttributesByKey) {
  store_annotated();
  Dataset data =
      updated({.column_data = {{"x", in_memory({{"n", counting(20, 4)}, {"k", counting(8, 4)}})}},
               .attributes = R"({"b":null,"c":[null]})"});
  EXPECT_EQ(names_of(data["x"].column_data()), (Texts{"n", "m", "k"}));
  EXPECT_EQ(all_of(data["x"].column_data()["n"]), range(20, 24));
  EXPECT_EQ(all_of(data["x"].column_data()["m"]), range(4, 8));
  EXPECT_EQ(data.attributes(), R"({"a":1,"c":[null]})");
  EXPECT_EQ(data["y"].category_names(), numbered("k", 30));

  data = updated({.drop_column_data = {{"x", {"n", "m"}}}, .attributes = R"({"a":null,"c":null})"});
  EXPECT_EQ(names_of(data["x"].column_data()), Texts{"k"});
  EXPECT_EQ(data.attributes(), "{}");
  EXPECT_TRUE(updated({.drop_column_data = {{"x", {"k"}}}})["x"].column_data().fields().empty());
}

TEST_P(Update, AReplacedFieldKeepsWhatIsKnownOfTheSameColumns) {
  const Tensor other = random.batch(30)["x"];
  store_annotated();
  Dataset data = updated({.tensors = {{"x", other}, {"y", counting(0, 30)}}});
  EXPECT_EQ(data["x"].column_names(), numbered("c", 4));
  EXPECT_EQ(names_of(data["x"].column_data()), (Texts{"n", "m"}));
  EXPECT_TRUE(data["y"].category_names().empty());

  const Field renamed = in_memory({{"x", other}}, {.column_names = {{"x", numbered("d", 4)}}})["x"];
  data = updated({.fields = {{"x", renamed}}});
  EXPECT_EQ(data["x"].column_names(), numbered("d", 4));
  EXPECT_TRUE(data["x"].column_data().fields().empty());

  for (const UpdateOptions& afresh :
       {UpdateOptions{.tensors = {{"x", other}}, .drop = {"x"}},
        UpdateOptions{.tensors = {{"x", random.dense({30, 5}, DType::int8)}}}}) {
    store_annotated();
    data = updated(afresh);
    EXPECT_TRUE(data["x"].column_names().empty());
    EXPECT_TRUE(data["x"].column_data().fields().empty());
  }
}

TEST_P(Update, EveryChangeGivesAnotherDigest) {
  const auto labels = [](const std::string& start) {
    return in_memory({{"y", counting(0, 30)}},
                     {.category_names = {{"y", numbered(start, 30)}}})["y"];
  };
  std::set<std::string> digests;
  for (const UpdateOptions& change :
       std::vector<UpdateOptions>{{},
                                  {.attributes = R"({"a":2})"},
                                  {.attributes = R"({"a":3})"},
                                  {.drop = {"y"}},
                                  {.drop = {"tokens"}},
                                  {.fields = {{"y", labels("p")}}},
                                  {.fields = {{"y", labels("q")}}},
                                  {.tensors = {{"z", counting(0, 30)}}},
                                  {.tensors = {{"z", counting(1, 30)}}},
                                  {.column_data = {{"x", in_memory({{"n", counting(1, 4)}})}}},
                                  {.drop_column_data = {{"x", {"n"}}}}}) {
    store_annotated();
    const std::string old = open(path).digest();
    const Dataset data = updated(change);
    EXPECT_TRUE(digests.insert(data.digest()).second);
    EXPECT_EQ(detail::origins_of(data)[0].digest, data.digest());
    if (digests.size() > 1) {
      EXPECT_ERROR(open(path, {.digest = old}), corrupt, "has changed");
    }
  }
}

TEST_P(Update, WhatIsRefusedChangesNothing) {
  store_annotated();
  const std::string digest = open(path).digest();
  const auto files = [&] {
    return std::distance(fs::recursive_directory_iterator(directory.path()), {});
  };
  const auto count = files();
  const Batch good{{"z", counting(0, 30)}};
  const Dataset three = in_memory({{"n", counting(0, 3)}});
  const auto refused = [&](const UpdateOptions& options) { update(path, options); };
  EXPECT_ERROR(refused({.tensors = {{"z", counting(0, 29)}}}), invalid_argument, path, "'z'", "29",
               "30");
  EXPECT_ERROR(refused({.fields = {{"z", open(path)["y"]}}, .tensors = good}), invalid_argument,
               "twice");
  EXPECT_ERROR(refused({.tensors = {{"", counting(0, 30)}}}), invalid_argument, path, "name");
  EXPECT_ERROR(refused({.tensors = good, .drop = {"w"}}), unknown_field, path, "'w'");
  EXPECT_ERROR(refused({.drop = {"x", "y", "tokens"}}), invalid_argument, path, "every field");
  EXPECT_ERROR(refused({.tensors = good, .column_data = {{"x", three}}}), invalid_argument, path,
               "'x'", "3 items");
  EXPECT_ERROR(refused({.column_data = {{"tokens", three}}}), invalid_argument, "'tokens'");
  EXPECT_ERROR(refused({.drop = {"x"}, .column_data = {{"x", three}}}), unknown_field, "'x'");
  EXPECT_ERROR(refused({.drop_column_data = {{"x", {"w"}}}}), unknown_field, path, "'w'",
               "'n', 'm'");
  EXPECT_ERROR(refused({.attributes = "[1]"}), invalid_argument, path, "JSON object");
  EXPECT_ERROR(update(directory / "none", {.tensors = good}), io, "none");
  EXPECT_ERROR(update(directory / "*.spmap", {.tensors = good}), invalid_argument, "glob");
  EXPECT_EQ(open(path).digest(), digest);
  EXPECT_EQ(files(), count);
}

TEST_P(Update, FailsIfTheSamplesAreReplacedMeanwhile) {
  const Batch shuffled = take(batch, random.permutation(30));
  {
    const ProgressScope scope = meanwhile([&] { store(shuffled); });
    EXPECT_ERROR(updated({.tensors = {{"z", counting(0, 30)}}}), invalid_argument, path,
                 "another writer");
  }
  EXPECT_TRUE(same(read_all(open(path)), shuffled));
}

TEST_P(Update, OneEqualFieldDoesNotMakeTheSamplesTheSame) {
  const ProgressScope scope = meanwhile([&] {
    store({{"other", random.batch(30)["x"]}, {"y", batch["y"]}});
  });
  EXPECT_ERROR(updated({.tensors = {{"z", counting(0, 30)}}}), invalid_argument, "another writer");
}

TEST_P(Update, KeepsWhatAnotherUpdateAddsMeanwhile) {
  const ProgressScope scope = meanwhile([&] {
    updated({.tensors = {{"first", counting(1, 30)}}, .drop = {"y"}});
  });
  EXPECT_EQ(names_of(updated({.tensors = {{"second", counting(2, 30)}}})),
            (Texts{"x", "tokens", "first", "second"}));
}

TEST_P(Update, ProcessesTakeTurns) {
  std::deque<Child> writers;
  for (int writer = 0; writer < 3; ++writer) {
    writers.emplace_back([&] {
      for (int i = 10 * writer; i < 10 * writer + 5; ++i) {
        update(path, {.tensors = {{std::to_string(i), counting(i, 30)}}, .sync = false});
      }
    });
  }
  for (Child& writer : writers) EXPECT_EQ(writer.wait(), 0);
  const Dataset data = open(path);
  ASSERT_EQ(data.fields().size(), 18U);
  EXPECT_EQ(all_of(data["24"]), range(24, 54));
}

TEST_P(Update, KeepsTheAccessOfTheData) {
  fs::permissions(GetParam() ? path / "MANIFEST" : path, fs::perms::owner_read);
  updated({.tensors = {{"z", counting(0, 30)}},
           .column_data = {{"x", in_memory({{"n", counting(0, 4)}})}}});
  int checked = 0;
  for (const auto& file : fs::recursive_directory_iterator(directory.path())) {
    if (GetParam() && file.path().extension() != ".side") continue;
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read) << file.path();
    ++checked;
  }
  EXPECT_EQ(checked, GetParam() ? 2 : 1);
}

using UpdateFile = FileTest;

TEST_F(UpdateFile, NeverGivesDamageAFreshChecksum) {
  save(path, Batch{{"x", counting(0, 2000)}, {"y", counting(5, 2000)}});
  Bytes bytes = read_file(path);
  bytes.at(5000) ^= std::byte{1};
  write_file(path, bytes);
  EXPECT_ERROR(update(path, {.attributes = R"({"a":1})"}), corrupt, path, "'x'");
  EXPECT_EQ(read_file(path), bytes);
  update(path, {.drop = {"x"}});
  EXPECT_NO_THROW(open(path).verify());
}

TEST_F(UpdateFile, FailsIfItIsReplacedWhileItIsCopied) {
  save(path, random.batch(5));
  const ProgressScope scope = meanwhile([&] { save(path, counting(0, 5)); });
  EXPECT_ERROR(update(path, {.drop = {"y"}}), invalid_argument, "another writer");
  EXPECT_EQ(all_of(open(path)["x"]), range(0, 5));
}

TEST_F(UpdateFile, ALoneTensorTakesOnlyAttributes) {
  save(path, Tensor::coo({9}, Numbers{3}, Numbers{7}));
  update(path, {.attributes = R"({"a":1})"});
  EXPECT_FALSE(open(path).has_sample_axis());
  EXPECT_EQ(open(path).attributes(), R"({"a":1})");
  EXPECT_ERROR(update(path, {.tensors = {{"y", counting(0, 1)}}}), wrong_type, "rank 1");
}

/// Two shards of five samples, whose "x" has 3,000 columns with names and data, and may grow.
class UpdateDirectory : public FileTest {
 protected:
  static constexpr std::int64_t kWidth = 3000;

  UpdateDirectory() {
    append(samples(0), {.column_names = {{"x", numbered("gene", kWidth)}},
                        .category_names = {{"y", numbered("kind", 20)}},
                        .column_data = {{"x", in_memory({{"n", counting(0, kWidth)}})}}});
    append(samples(5));
  }

  static Batch samples(std::int64_t first, std::int64_t width = kWidth) {
    return {{"x", Tensor::csr({5, width}, range(0, 6), range(0, 5), range(first, first + 5))},
            {"y", counting(first, 5)}};
  }
  static Batch with_z(Batch batch) {
    batch.fields.emplace_back("z", batch["y"]);
    return batch;
  }
  void append(const Batch& batch, WriteOptions options = {}) const {
    for (const auto& [name, tensor] : batch.fields)
      options.schema.push_back(FieldSchema::of(name, tensor));
    options.schema[0].sample_shape[0] = kAnySize;
    options.sync = false;
    options.append = true;
    save(path, batch, options);
  }
  void add_z() const { update(path, {.tensors = {{"z", counting(0, 10)}}, .sync = false}); }

  /// The size of the manifest, and of the files that `change` adds.
  std::uintmax_t cost_of(const std::function<void()>& change) const {
    const Texts before = names_in(path);
    change();
    std::uintmax_t bytes = fs::file_size(path / "MANIFEST");
    for (const std::string& name : names_in(path)) {
      if (std::ranges::count(before, name) == 0) bytes += fs::file_size(path / name);
    }
    return bytes;
  }
  fs::path side_file(const std::string& start) const {
    for (const std::string& name : names_in(path)) {
      if (name.starts_with(start)) return path / name;
    }
    throw std::runtime_error("no side file " + start);
  }
  static void damage(const fs::path& file, std::size_t offset) {
    Bytes bytes = read_file(file);
    bytes.at(offset) ^= std::byte{1};
    write_file(file, bytes);
  }
};

TEST_F(UpdateDirectory, WritesNamesAndColumnDataOnlyOnce) {
  EXPECT_GT(cost_of([&] { add_z(); }), 70'000U);
  EXPECT_LT(cost_of([&] { append(with_z(samples(10))); }), 4000U);
  EXPECT_LT(cost_of([&] { update(path, {.fields = {{"layer", open(path)["x"]}}}); }), 4000U);
  const Dataset flags =
      in_memory({{"flag", Tensor::dense({kWidth}, std::vector<std::int8_t>(kWidth))}});
  EXPECT_LT(cost_of([&] { update(path, {.column_data = {{"x", flags}}}); }), 4000U + kWidth);
  const Dataset data = open(path);
  EXPECT_EQ(data["layer"].column_names(), numbered("gene", kWidth));
  EXPECT_EQ(names_of(data["layer"].column_data()), Texts{"n"});
  EXPECT_EQ(names_of(data["x"].column_data()), (Texts{"n", "flag"}));
  EXPECT_TRUE(data.check().leftovers.empty());
}

TEST_F(UpdateDirectory, ManyShortListsOfNamesAreNotWrittenAgainEither) {
  UpdateOptions labels{.sync = false};
  for (const std::string& name : numbered("label", 60)) {
    const WriteOptions names{.category_names = {{name, numbered(name, 800)}}};
    labels.fields.emplace_back(name, in_memory({{name, counting(0, 10)}}, names)[name]);
  }
  EXPECT_GT(cost_of([&] { update(path, labels); }), 800'000U);
  EXPECT_LT(cost_of([&] { add_z(); }), 400'000U);
  EXPECT_EQ(open(path)["label59"].category_names(), numbered("label59", 800));
}

TEST_F(UpdateDirectory, ManyOpenedTogetherShareAFewDescriptors) {
  for (const std::string& name : numbered("f", 12)) {
    update(path, {.tensors = {{name, counting(0, 10)}}, .sync = false});
  }
  Child reader([&] {
    const rlimit limit{64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_EQ(read_all(open(std::vector(8, path), {.io = Io::pread})).samples(), 80);
  });
  EXPECT_EQ(reader.wait(), 0);
}

TEST_F(UpdateDirectory, AnAppendBringsTheNewFieldOrIsToldWhichItLacks) {
  add_z();
  EXPECT_ERROR(append(samples(10)), invalid_argument, path, "lack 'z'");
  EXPECT_ERROR(save(path, samples(10), {.append = true}), invalid_argument, path, "'z' is missing");
  append(with_z(samples(10)));
  EXPECT_EQ(all_of(open(path)["z"]), range(0, 15));

  update(path, {.tensors = {{"z", counting(1, 15)}}, .drop = {"y"}});
  EXPECT_ERROR(append(with_z(samples(15))), invalid_argument, "have 'y'");
  append({{"x", samples(15)["x"]}, {"z", counting(16, 5)}});
  const Dataset data = open(path);
  data.verify();
  Loader loader(data, {.batch_size = 7, .shuffle = Shuffle::blocks});
  std::int64_t seen = 0;
  for (const Batch& batch : loader) {
    Numbers expected = numbers_of(batch["x"].values);
    for (std::int64_t& number : expected) ++number;
    EXPECT_EQ(numbers_of(batch["z"].values), expected);
    seen += batch.samples();
  }
  EXPECT_EQ(seen, 20);
}

TEST_F(UpdateDirectory, OpensAsItWasBeforeLaterAppends) {
  update(path, {.tensors = {{"x", open(path)["x"].load()}, {"z", counting(0, 10)}}});
  const std::string digest = open(path).digest();
  append(with_z(samples(10, kWidth + 2)),
         {.column_names = {{"x", numbered("gene", kWidth + 2)}},
          .column_data = {{"x", in_memory({{"n", counting(7, kWidth + 2)}})}}});
  const std::string later = open(path).digest();
  append(with_z(samples(15)));
  EXPECT_EQ(clean(path).size(), 1U);  // The shorter list of names.

  const Dataset old = open(path, {.digest = digest});
  old.verify();
  EXPECT_EQ(old["x"].shape(), (Shape{10, kWidth}));
  EXPECT_EQ(old["x"].column_names(), numbered("gene", kWidth));
  EXPECT_EQ(all_of(old["x"].column_data()["n"]), range(0, kWidth));
  for (const Dataset& data : {open(path, {.digest = later}), open(path)}) {
    EXPECT_EQ(all_of(data["x"].column_data()["n"]), range(7, kWidth + 9));
    EXPECT_EQ(all_of(data["z"]), range(0, data.size()));
  }
}

TEST_F(UpdateDirectory, FailsIfSamplesAreAppendedMeanwhile) {
  const std::size_t files = names_in(path).size();
  const ProgressScope scope = meanwhile([&] { append(samples(10)); });
  EXPECT_ERROR(add_z(), invalid_argument, path, "another writer");
  EXPECT_EQ(names_of(open(path)), (Texts{"x", "y"}));
  EXPECT_EQ(names_in(path).size(), files + 1);
}

TEST_F(UpdateDirectory, AnAppendThatBeganEarlierIsNeverMisread) {
  const auto append_around = [&](const UpdateOptions& change, const Texts& names = {}) {
    Writer writer(path, {.sync = false, .append = true});
    writer.extend(samples(10));
    writer.set_category_names("y", names);
    update(path, change);
    writer.finish();
  };
  Texts reversed = numbered("kind", 20);
  std::ranges::reverse(reversed);
  const auto relabelled = [&](const Texts& names) {
    return UpdateOptions{.fields = {{"y", in_memory({{"y", counting(0, open(path).size())}},
                                                    {.category_names = {{"y", names}}})["y"]}}};
  };
  append_around({.attributes = R"({"a":1})"});
  EXPECT_ERROR(append_around(relabelled(reversed)), invalid_argument, path, "'y'",
               "other category names");
  append_around(relabelled(numbered("kind", 20)), reversed);
  EXPECT_EQ(all_of(open(path).slice(15, 20)["y"]), (Numbers{9, 8, 7, 6, 5}));
  EXPECT_ERROR(append_around({.tensors = {{"z", counting(0, 20)}}}), invalid_argument, "lack 'z'");
  const Texts leftovers = open(path).check().leftovers;
  ASSERT_EQ(leftovers.size(), 1U);
  EXPECT_TRUE(leftovers[0].starts_with("field-"));  // The first of the two that "y" has had.

  update(path, {.drop = {"z"}});
  EXPECT_ERROR(append_around({.tensors = {{"y", counting(0, 20)}}}, reversed), invalid_argument,
               "other category names");
  EXPECT_ERROR(append_around(relabelled(reversed)), invalid_argument, "other category names");
}

TEST_F(UpdateDirectory, CleanRemovesOnlyWhatIsRetiredAndReadersKeepIt) {
  add_z();
  EXPECT_TRUE(clean(path).empty());
  const std::vector readers{open(path), open(path, {.io = Io::pread}),
                            open(path, {.io = Io::direct})};
  const fs::path retired = side_file("field-");
  fs::copy(retired, path / "field-0123456789abcdef.side");
  update(path, {.tensors = {{"z", counting(1, 10)}}, .drop = {"x"}});
  const CheckReport report = open(path).check();
  EXPECT_EQ(report.unlisted_shards, Texts{"field-0123456789abcdef.side"});
  EXPECT_EQ(report.leftovers.size(), 3U);
  EXPECT_EQ(clean(path), report.leftovers);
  EXPECT_FALSE(fs::exists(retired));
  for (const Dataset& reader : readers) {
    EXPECT_EQ(all_of(reader["z"]), range(0, 10));
    EXPECT_EQ(reader["x"].column_names(), numbered("gene", kWidth));
    EXPECT_EQ(all_of(reader["x"].column_data()["n"]), range(0, kWidth));
  }
  save(path, samples(0), {.shard_size_bytes = 1000});
  EXPECT_EQ(clean(path).size(), 3U);  // Two shards, and the file of "z".
}

TEST_F(UpdateDirectory, CleanWaitsForIt) {
  const ProgressScope scope = meanwhile([&] { EXPECT_ERROR(clean(path), io, "at work"); });
  add_z();
  EXPECT_EQ(all_of(open(path)["z"]), range(0, 10));
}

TEST_F(UpdateDirectory, ThreadsReadWhileItIsUpdatedAndCleaned) {
  add_z();
  std::atomic<bool> done = false;
  std::jthread writer([&] {
    for (int i = 1; i <= 30; ++i) {
      update(path, {.tensors = {{"z", counting(i, 10)}},
                    .attributes = R"({"i":)" + std::to_string(i) + "}",
                    .sync = false});
      clean(path);
    }
    done = true;
  });
  while (!done) {
    const Dataset data = open(path);
    const Numbers z = all_of(data["z"]);
    ASSERT_EQ(data.attributes(), z[0] == 0 ? "{}" : R"({"i":)" + std::to_string(z[0]) + "}");
  }
}

TEST_F(UpdateDirectory, DamageCostsOnlyTheSamplesThatAreInUse) {
  update(path, {.tensors = {{"x", open(path)["x"].load()}}});
  const auto lost = [&](const Dataset& data) {
    Numbers ranges;
    for (const Damage& found : data.check().damage) {
      ranges.insert(ranges.end(), {found.first_sample, found.last_sample});
    }
    return ranges;
  };
  damage(open(path).shards()[1].path, 64);  // The old values of "x".
  EXPECT_EQ(lost(open(path)), (Numbers{5, 5}));
  damage(open(path).shards()[1].path, 64);

  const fs::path whole = directory / "whole";
  fs::copy(path, whole);
  damage(side_file("field-"), 64);
  EXPECT_EQ(lost(open(path)), (Numbers{0, 10}));
  EXPECT_EQ(lost(open({whole, path})), (Numbers{10, 20}));
  EXPECT_EQ(lost(open(whole).assign({{"other", open(path)["x"]}})), (Numbers{0, 10}));
  fs::remove(side_file("field-"));
  EXPECT_ERROR(open(path)["x"].load(), corrupt, path, "side file is missing");
  EXPECT_EQ(all_of(open(path)["y"]), range(0, 10));
  update(path, {.fields = {{"x", open(whole)["x"]}}});

  for (const char* start : {"names-", "columns-"}) damage(side_file(start), 5000);
  EXPECT_EQ(lost(open(path)), (Numbers{0, 0, 0, 0}));
  EXPECT_ERROR(open(path)["x"].column_names(), corrupt, side_file("names-"), "'x'");
  EXPECT_ERROR(open(path)["x"].column_data()["n"].gather(range(0, kWidth)), corrupt,
               side_file("columns-"));
  update(path, {.drop = {"x"}});
  EXPECT_TRUE(lost(open(path)).empty());
}

TEST_F(UpdateDirectory, AShardIsNotUpdatedAlone) {
  EXPECT_ERROR(update(open(path).shards()[0].path, {.drop = {"y"}}), invalid_argument,
               "part of the dataset");
  EXPECT_NO_THROW(open(path).verify());
}

TEST_F(UpdateDirectory, AJobAppendsAfterIt) {
  add_z();
  DatasetJob job(path, {.append = true});
  job.commit(save(path, with_z(samples(10)), {.job_part = 0}).shards);
  EXPECT_EQ(all_of(open(path)["z"]), range(0, 15));
}

}  // namespace
}  // namespace spmap::test
