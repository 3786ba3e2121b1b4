#include <algorithm>

#include "spmap/convert.hpp"
#include "spmap/load.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;

/// Runs `check` unless the read in it reports damage. Returns whether it ran to its end.
bool unless_refused(const std::function<void()>& check) {
  const std::optional<Error> error = error_of(check);
  EXPECT_TRUE(!error || error->code() == ErrorCode::corrupt || error->code() == ErrorCode::format)
      << error->what();
  return !error;
}

class SmallDamagedFile : public StorageTest {
 protected:
  void write(bool as_dataset) {
    Writer writer(
        path,
        {.encoding = encoding(), .attributes = R"({"a":1})", .sync = false, .append = as_dataset});
    writer.extend(batch);
    writer.set_column_names("x", columns);
    writer.set_column_data("x", restore(serialize(entries)));
    writer.finish();
  }

  void expect_right_or_refused(const Dataset& data) const {
    EXPECT_EQ(data.attributes(), R"({"a":1})");
    unless_refused([&] { EXPECT_EQ(data["x"].column_names(), columns); });
    unless_refused([&] { EXPECT_TRUE(same(data["x"].column_data()["n"].load(), entries["n"])); });
    unless_refused([&] { EXPECT_TRUE(same(read_all(data), batch)); });
    for (const Batch::Field& field : batch.fields) {
      const Field stored = data[field.first];
      unless_refused([&] { EXPECT_TRUE(same(stored.view(1), take(field.second, Numbers{1}))); });
      unless_refused([&] { EXPECT_TRUE(same(stored.load(true), field.second)); });
    }
  }

  void expect_caught() const {
    EXPECT_FALSE(unless_refused([&] {
      const Dataset data = reopen();
      expect_right_or_refused(data);
      data.verify();
    }));
    // Without checksums the data may be wrong, but every access must stay in bounds.
    unless_refused([&] {
      const Dataset data = open(path, {.verify = false, .io = io()});
      data["x"].gather(range(0, data.size()), {.layout = Layout::dense});
      read_all(data);
    });
  }

  void flip_and_cut(const fs::path& file) const {
    const std::uint64_t size = fs::file_size(file);
    for (std::uint64_t offset = 0; offset < size; ++offset) {
      flip_byte(file, offset);
      expect_caught();
      ASSERT_FALSE(HasFailure()) << file << " flipped at " << offset;
      flip_byte(file, offset);
    }
    const Bytes intact = read_file(file);
    for (std::uint64_t length = size; length-- > 0;) {
      fs::resize_file(file, length);
      ASSERT_FALSE(unless_refused([&] { read_all(reopen()); })) << file << " cut to " << length;
      ASSERT_FALSE(unless_refused([&] { reopen().verify(); })) << file << " cut to " << length;
    }
    write_file(file, intact);
    EXPECT_NO_THROW(reopen().verify());
  }

  const Batch batch = random.batch(3);
  const std::vector<std::string> columns{"a", "b", "c", "d"};
  const Batch entries{{"n", Tensor::dense({4}, range(5, 9))}};
};
FOR_EACH_STORAGE(SmallDamagedFile);

TEST_P(SmallDamagedFile, EveryFlippedByteAndEveryCutIsCaught) {
  write(false);
  flip_and_cut(path);
}

TEST_P(SmallDamagedFile, EveryFlippedByteAndEveryCutIsCaughtInADataset) {
  write(true);
  flip_and_cut(reopen().shards().at(0).path);
  flip_and_cut(path / "MANIFEST");
}

class DamagedPiece : public StorageTest {
 protected:
  static constexpr std::int64_t kSamples = 2500;

  static Numbers intact_samples(const std::vector<Damage>& damage) {
    Numbers rows = range(0, kSamples);
    for (const Damage& lost : damage) {
      std::erase_if(rows,
                    [&](auto row) { return row >= lost.first_sample && row < lost.last_sample; });
    }
    return rows;
  }

  const Batch batch = random.batch(kSamples);
};
FOR_EACH_STORAGE(DamagedPiece);

TEST_P(DamagedPiece, CostsOnlyItsOwnSamplesAndCheckNamesThem) {
  const std::uint64_t size = stored(batch).shards()[0].size_bytes;
  for (std::uint64_t offset = 5000; offset < size - 4096; offset += 20'480) {
    SCOPED_TRACE(offset);
    flip_byte(path, offset);
    const Dataset data = reopen();
    const std::vector<Damage> damage = data.check().damage;
    ASSERT_FALSE(damage.empty());
    const std::string& field = damage[0].field;
    const std::string& message = damage[0].message;
    const std::int64_t first = damage[0].first_sample;
    const std::int64_t last = damage[0].last_sample;
    // A piece holds at most 1,024 pointers, which bound 1,025 samples. Empty samples split the
    // list.
    EXPECT_LE(damage.back().last_sample - first, 1025);
    const Numbers intact = intact_samples(damage);
    EXPECT_TRUE(same(data.gather(intact), take(batch, intact)));
    if (first < last) {
      EXPECT_ERROR(data.gather(range(first, last)), corrupt, path, field);
      EXPECT_ERROR(data[field].load(true), corrupt, path, field);
      EXPECT_NE(message.find(field), std::string::npos);
      EXPECT_NE(message.find(std::to_string(first)), std::string::npos);
    }
    flip_byte(path, offset);
  }
}

TEST_P(DamagedPiece, WhateverCopiesAFieldVerifiesIt) {
  const std::uint64_t size = stored({batch.fields[0]}).shards()[0].size_bytes;
  flip_byte(path, size * 3 / 4);
  const Field x = reopen()["x"];
  EXPECT_EQ(unless_refused([&] { x.load(); }), x.is_mappable());
  EXPECT_ERROR(x.sum(), corrupt, path);
  EXPECT_ERROR(x.view(0, kSamples), corrupt, path);
  EXPECT_ERROR(load<double>(path), corrupt, path);
  EXPECT_ERROR((load<float, std::int64_t>(path)), corrupt, path);
  EXPECT_ERROR(convert({path}, directory / "copy.spmap"), corrupt, path);
  EXPECT_FALSE(fs::exists(directory / "copy.spmap"));
}

TEST_P(DamagedPiece, CheckRereadsWhatWasVerifiedBefore) {
  const Dataset data = stored(batch);
  read_all(data);
  flip_byte(path, 5000);
  EXPECT_ERROR(data.verify(), corrupt, path);
}

TEST_P(DamagedPiece, SkipDamagedRecoversTheRestAndListsTheLost) {
  const std::vector<ShardInfo> shards = stored(batch, {.shard_size_bytes = 60'000}).shards();
  flip_byte(shards.front().path, shards.front().size_bytes / 2);
  fs::remove(shards.back().path);
  const fs::path copy = directory / "copy.spmap";
  const ConvertSummary summary = convert({path}, copy, {.skip_damaged = true, .sync = false});

  const Numbers intact = intact_samples(summary.lost);
  EXPECT_EQ(intact, intact_samples(reopen().check().damage));
  EXPECT_GT(std::ssize(intact), kSamples - shards.back().samples - shards.front().samples);
  EXPECT_LT(std::ssize(intact), kSamples - shards.back().samples);
  EXPECT_TRUE(same(read_all(open(copy)), take(batch, intact)));
}

}  // namespace
}  // namespace spmap::test
