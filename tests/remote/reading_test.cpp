// What reading from a store gives, and how many requests and bytes it takes.

#include <gtest/gtest.h>

#include <thread>

#include "dataset/storage.hpp"
#include "remote/folder_store.hpp"
#include "support/errors.hpp"

namespace spmap::test {
namespace {

using RemoteReading = RemoteTest;

TEST_F(RemoteReading, GivesWhatALocalFileOrDirectoryGives) {
  const Batch batch = random.batch(900);
  for (const Encoding encoding : {Encoding::plain, Encoding::packed}) {
    save(path, batch, {.encoding = encoding, .sync = false});
    save(directory / "set", batch, {.encoding = encoding, .sync = false, .shard_size_bytes = 9000});
    for (const std::uint64_t cache_bytes : {0, 100'000, 100'000'000}) {
      remote.cache_size_bytes = cache_bytes;
      for (const char* url : {kUrl, "test://set", "test://set/"}) {
        const Dataset data = open_remote(url);
        const Numbers rows = random.rows(70, 900);
        EXPECT_TRUE(same(data.gather(rows), take(batch, rows)));
        EXPECT_TRUE(same(data["x"].load(), batch["x"]));
        EXPECT_FALSE(data["x"].is_mappable());
        EXPECT_TRUE(data.check().damage.empty());
      }
    }
  }
}

TEST_F(RemoteReading, AListMayMixUrlsAndPaths) {
  const Batch batch = random.batch(50);
  save(path, batch);
  const Dataset data = open({kUrl, path, kUrl}, {.remote = remote});
  for (const std::int64_t first : {0, 50, 100}) {
    EXPECT_TRUE(same(data.gather(range(first, first + 50)), batch));
  }
  EXPECT_EQ(detail::origins_of(data)[0].path, kUrl);
}

TEST_F(RemoteReading, OpeningTakesAtMostThreeRequestsWhateverTheName) {
  remote.cache_size_bytes = 0;
  for (const char* name : {"file.spmap", "file"})
    save(directory / name, samples(), {.sync = false});
  for (const char* name : {"set.spmap", "set"}) {
    save(directory / name, samples(1, 1000).fields[1].second,
         {.sync = false, .shard_size_bytes = 1});
  }
  for (const std::string name : {"file.spmap", "file", "set.spmap", "set"}) {
    store->forget_counts();
    EXPECT_EQ(open_remote("test://" + name).shards().size(), name[0] == 'f' ? 1 : 1000);
    EXPECT_LE(store->requests, 3) << name;
    EXPECT_LE(store->bytes, 200'000) << name;
  }
}

TEST_F(RemoteReading, MetadataInTwoSegmentsTakesNoMoreRequests) {
  const std::string attributes = R"({"a":")" + std::string(300'000, 'a') + R"("})";
  save(directory / "file", samples(1, 4000), {.attributes = attributes, .sync = false});
  const std::uintmax_t size_bytes = std::filesystem::file_size(directory / "file");
  ASSERT_EQ(size_bytes >> 22, ((size_bytes - attributes.size()) >> 22) + 1);
  EXPECT_EQ(open_remote("test://file").attributes(), attributes);
  EXPECT_LE(store->requests, 3);
}

TEST_F(RemoteReading, SaysWhyAUrlCannotBeOpened) {
  EXPECT_ERROR(open_remote("test://absent"), io, "test://absent", "no such file", "MANIFEST",
               "404");
  EXPECT_ERROR(open_remote("test:/absent"), io, "lost a slash");
  EXPECT_ERROR(open(kUrl), io, kUrl, "needs a store");
  write_file(path, "1 3:0.5\n");
  EXPECT_ERROR(open_remote(), format, kUrl, "not an spmap file");
  save(path, samples(), {.sync = false});
  const std::uintmax_t size_bytes = std::filesystem::file_size(path);
  std::filesystem::resize_file(path, size_bytes + 7);
  EXPECT_ERROR(open_remote(), corrupt, kUrl, "after the file's end");
  const Dataset with_tail = open(kUrl, {.allow_trailing_bytes = true, .remote = remote});
  EXPECT_ERROR(with_tail.verify(), corrupt, "7 bytes after the file's end");
  std::filesystem::resize_file(path, size_bytes - 7);
  remote.cache_size_bytes = 0;
  EXPECT_ERROR(open_remote(), corrupt, kUrl, "truncated");
}

TEST_F(RemoteReading, AFirstEpochTakesFewRequestsAndASecondNone) {
  save(path, samples(), {.sync = false});
  const Dataset local = open(path);
  const Dataset data = open_remote();
  EXPECT_EQ(check_epoch(data, local, blocks), kSamples);
  EXPECT_LE(store->requests, 6);
  EXPECT_LE(store->bytes, std::filesystem::file_size(path) + 50'000);
  const Dataset again = open_remote();
  store->forget_counts();
  for (const Shuffle shuffle : {Shuffle::none, Shuffle::full, Shuffle::blocks}) {
    EXPECT_EQ(check_epoch(again, local, {.batch_size = 500, .shuffle = shuffle}), kSamples);
  }
  EXPECT_EQ(store->requests, 0);
}

TEST_F(RemoteReading, AFieldThatIsLeftOutIsNotFetched) {
  Batch batch = samples();
  batch.fields.emplace_back("raw", samples(2)["x"]);
  save(path, batch, {.sync = false});
  check_epoch(open_remote().drop({"raw"}), open(path).drop({"raw"}), blocks);
  EXPECT_LE(store->bytes, std::filesystem::file_size(path) * 52 / 100);
}

TEST_F(RemoteReading, EachRankFetchesLittleMoreThanItsShare) {
  const Batch batch = samples(1, 4 * kSamples);
  save(path, batch, {.sync = false});
  save(directory / "set", batch, {.sync = false, .shard_size_bytes = 3'000'000});
  const Dataset local = open(path);
  blocks.world_size = 8;
  blocks.run_samples = 250;
  for (blocks.rank = 0; blocks.rank < 8; ++blocks.rank) {
    remote.cache_dir = directory / std::to_string(blocks.rank);
    remote.cache_size_bytes = blocks.rank % 4 < 2 ? 0 : 1 << 30;
    store->forget_counts();
    EXPECT_EQ(check_epoch(open_remote(blocks.rank % 2 == 0 ? kUrl : "test://set"), local, blocks),
              kSamples / 2);
    EXPECT_LE(store->bytes, std::filesystem::file_size(path) / 8 * 12 / 10) << blocks.rank;
  }
}

TEST_F(RemoteReading, ShardsAreOpenedTogether) {
  save(directory / "set", samples(1, 400), {.sync = false, .shard_size_bytes = 40'000});
  const Dataset data = open_remote("test://set");
  // It answers no request for a header until it has them all, so one at a time would time out.
  std::vector<std::shared_ptr<RangeRequest>> held;
  store->disturb([&](const std::shared_ptr<RangeRequest>& request) {
    if (held.size() == data.shards().size()) return false;
    held.push_back(request);
    if (held.size() < data.shards().size()) return true;
    for (const auto& each : held) store->answer(*each);
    return true;
  });
  EXPECT_TRUE(same(read_all(data), samples(1, 400)));
}

TEST_F(RemoteReading, AnOpenDirectoryOutlastsAnAppend) {
  std::vector<std::string> names;
  for (const std::int64_t i : range(0, 1000)) names.push_back("gene " + std::to_string(i));
  const WriteOptions options{.sync = false, .append = true, .column_names = {{"x", names}}};
  save(directory / "set", samples(1, 10), options);
  const Dataset before = open_remote("test://set");
  save(directory / "set", samples(2, 10), options);
  EXPECT_EQ(before["x"].column_names(), names);
  EXPECT_TRUE(same(read_all(before), samples(1, 10)));
  EXPECT_EQ(open_remote("test://set").size(), 20);
}

TEST_F(RemoteReading, ThreadsShareADatasetAndACache) {
  save(path, samples(), {.sync = false});
  const Dataset local = open(path);
  const std::array opened{open_remote(), open_remote()};
  blocks.threads = 2;
  {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < 4; ++i) {
      threads.emplace_back(
          [&, i] { EXPECT_EQ(check_epoch(opened[i % 2], local, blocks), kSamples); });
    }
  }
  EXPECT_LE(store->bytes, std::filesystem::file_size(path) * 11 / 10);
}

}  // namespace
}  // namespace spmap::test
