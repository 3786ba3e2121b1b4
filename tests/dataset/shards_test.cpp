#include <sys/resource.h>

#include "spmap/loader.hpp"
#include "support/intercepted_calls.hpp"
#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;

class Shards : public StorageTest {
 protected:
  Dataset sharded() { return stored(batch, {.shard_size_bytes = 8000}); }

  /// The second shard must be named by a read of its samples and by check(); the others must read.
  void expect_only_second_shard_lost(const std::vector<ShardInfo>& shards) {
    const std::int64_t first = shards[0].samples;
    const std::int64_t last = first + shards[1].samples;
    const Dataset data = reopen();
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_ERROR(data.gather(range(first, last)), corrupt, shards[1].path.filename());
    }
    EXPECT_TRUE(same(data.gather(Numbers{first - 1, last}), take(batch, Numbers{first - 1, last})));
    const CheckReport report = data.check();
    ASSERT_FALSE(report.damage.empty());
    for (const Damage& damage : report.damage) {
      EXPECT_NE(damage.message.find(shards[1].path.filename()), std::string::npos);
      EXPECT_TRUE(damage.first_sample >= first && damage.last_sample <= last) << damage.message;
    }
  }

  const Batch batch = random.batch(400);
};
FOR_EACH_STORAGE(Shards);

TEST_P(Shards, TheWriterRollsOverAtTheSize) {
  const Dataset data = stored(random.batch(5000), {.shard_size_bytes = 100'000});
  const std::vector<ShardInfo> shards = data.shards();
  ASSERT_GT(shards.size(), 2U);
  for (const ShardInfo& shard : shards) {
    EXPECT_EQ(open(shard.path).size(), shard.samples);
    EXPECT_EQ(fs::file_size(shard.path), shard.size_bytes);
    EXPECT_LT(shard.size_bytes, 125'000U);
    EXPECT_TRUE(&shard == &shards.back() || shard.size_bytes > 90'000) << shard.size_bytes;
  }
}

TEST_P(Shards, ReadAsOneFileDoesAfterAMoveOrACopy) {
  const std::string digest = sharded().digest();
  fs::copy(path, directory / "copy");
  fs::rename(path, directory / "moved");
  for (const char* name : {"copy", "moved/"}) {
    const Dataset data = open(directory / name, {.io = io(), .digest = digest});
    const Numbers rows = random.rows(200, 400);
    EXPECT_TRUE(same(data.gather(rows), take(batch, rows)));
    for (const auto& [field, tensor] : batch.fields) EXPECT_TRUE(same(data[field].load(), tensor));
    EXPECT_TRUE(data.check().damage.empty());
    EXPECT_TRUE(data.check().leftovers.empty());
  }
}

TEST_P(Shards, OpenLazilyEvenAfterAChangeOfDirectory) {
  sharded();
  Child child([&] {
    fs::current_path(directory.path());
    const Dataset data = open(path.filename(), {.io = io()});
    fs::current_path("/");
    EXPECT_TRUE(same(read_all(data), batch));
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_P(Shards, TheShuffleIsThatOfOneFile) {
  const auto first_batch = [](const Dataset& data) {
    Loader loader(data, {.batch_size = 64, .shuffle = Shuffle::full});
    return Batch(*loader.begin());
  };
  EXPECT_TRUE(same(first_batch(sharded()), first_batch(restore(serialize(batch)))));
}

TEST_P(Shards, AListAndAGlobOpenInOrder) {
  std::vector<fs::path> paths;
  for (const int part : {0, 1, 2, 3}) {
    paths.push_back(directory / ("part-" + std::to_string(part * 4) + ".spmap"));
    save(paths.back(), take(batch, range(part * 100, part * 100 + 100)),
         {.encoding = encoding(), .sync = false, .shard_size_bytes = part == 1 ? 4000U : 0U});
  }
  EXPECT_TRUE(same(read_all(open(paths, {.io = io()})), batch));
  EXPECT_TRUE(same(read_all(open(directory / "part-*.spmap", {.io = io()})), batch));
  EXPECT_ERROR(open(directory / "none-*"), io, "none-*");
  EXPECT_ERROR(open(directory / "**" / "*.spmap"), invalid_argument, "cannot have **");
  EXPECT_THROW(open(std::vector<fs::path>{}), Error);

  save(paths[2], batch["x"]);
  EXPECT_ERROR(open(paths), invalid_argument, paths[2]);
}

TEST_P(Shards, ANameThatLooksLikeAGlobIsANameIfItExists) {
  path = directory / "run[1]";
  EXPECT_TRUE(same(read_all(sharded()), batch));
}

TEST_P(Shards, MayDifferInEncodingAndIndexWidth) {
  std::int64_t first = 0;
  for (const DType index_dtype : {DType::int32, DType::int64}) {
    for (const Encoding shard_encoding : {Encoding::plain, Encoding::packed}) {
      save(path, take(batch, range(first, first + 100)),
           {.encoding = shard_encoding, .index_dtype = index_dtype, .sync = false, .append = true});
      first += 100;
    }
  }
  const Field x = reopen()["x"];
  const Numbers rows = random.rows(300, 400);
  EXPECT_TRUE(same(x.gather(rows), take(batch["x"], rows)));
  EXPECT_TRUE(same(x.load(), batch["x"]));
  EXPECT_EQ(x.encoding(), Encoding::packed);
  for (const std::int64_t row : {0, 100, 200, 300}) {
    EXPECT_EQ(x.gather(Numbers{row}).indices.dtype(), x.index_dtype());
  }
}

TEST_P(Shards, AMissingShardIsNamed) {
  const auto shards = sharded().shards();
  fs::remove(shards[1].path);
  expect_only_second_shard_lost(shards);
}

TEST_P(Shards, AShardSwappedForOneOfTheSameSizeIsNamed) {
  const auto shards = sharded().shards();
  Batch other = read_all(open(shards[1].path));
  other.fields[1].second.values = Numbers(shards[1].samples, 7);
  ASSERT_EQ(save(shards[1].path, other, {.encoding = encoding()}).size_bytes, shards[1].size_bytes);
  expect_only_second_shard_lost(shards);
}

TEST_P(Shards, ATruncatedOrEmptyShardIsNamed) {
  const auto shards = sharded().shards();
  for (const std::uint64_t size : {1000, 0}) {
    fs::resize_file(shards[1].path, size);
    expect_only_second_shard_lost(shards);
  }
}

TEST_P(Shards, ADamagedShardIsNamed) {
  const auto shards = sharded().shards();
  const Array labels = open(shards[1].path)["y"].gather(range(0, 4)).values;
  const std::string_view needle(reinterpret_cast<const char*>(labels.data()), labels.size_bytes());
  flip_byte(shards[1].path, read_text(shards[1].path).find(needle));
  expect_only_second_shard_lost(shards);
}

using ManyShards = FileTest;

TEST_F(ManyShards, TenThousandOpenUntouchedAndReadWith256Descriptors) {
  const Batch batch{
      {"x", Tensor::csr({10'000, 10'000}, range(0, 10'001), range(0, 10'000), range(0, 10'000))}};
  Child child([&] {
    const rlimit limit{256, 256};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    save(path, batch, {.sync = false, .shard_size_bytes = 1});
    for (const Io io : {Io::mmap, Io::pread, Io::direct}) {
      std::optional<InterceptedCalls> calls(std::in_place);
      const Dataset data = open(path, {.io = io});
      EXPECT_EQ(data.shards().size(), 10'000U);
      EXPECT_EQ(data["x"].nnz(), 10'000);
      EXPECT_LT(calls->count(), 20);
      calls.reset();
      const Numbers rows = random.permutation(10'000);
      EXPECT_TRUE(same(data.gather(rows), take(batch, rows)));
    }
    EXPECT_NO_THROW(open(path).verify());
  });
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace spmap::test
