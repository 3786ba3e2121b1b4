// Stores that fail, stall or change, and readers that are cancelled or forked.

#include <gtest/gtest.h>

#include "remote/folder_store.hpp"
#include "support/errors.hpp"
#include "support/process.hpp"

namespace spmap::test {
namespace {

class RemoteFaults : public RemoteTest {
 protected:
  void SetUp() override { save(path, samples(), {.sync = false}); }

  void fail_all(StoreFailure failure) {
    store->disturb([failure](const auto& request) {
      request->fail(failure, "the store says no");
      return true;
    });
  }
  void stall() {
    store->disturb([](const auto& /*request*/) { return true; });
  }
};

TEST_F(RemoteFaults, TemporaryFailuresAndLostRequestsAreTriedAgain) {
  remote.timeout = std::chrono::milliseconds(100);
  std::map<std::uint64_t, int> tries;
  store->disturb([&](const auto& request) {
    const int number = tries[request->offset()]++ % 3;
    if (number == 0) {
      request->append(Bytes(1, std::byte{9}));
      request->fail(StoreFailure::temporary, "cut");
    }
    return number < 2;
  });
  EXPECT_EQ(check_epoch(open_remote(), open(path), blocks), kSamples);
}

TEST_F(RemoteFaults, AFailureNamesTheUrlAndTheCauseAndIsNoDamage) {
  const Dataset data = open_remote();
  for (const StoreFailure failure : {StoreFailure::denied, StoreFailure::permanent}) {
    fail_all(failure);
    EXPECT_ERROR(open_remote(), io, kUrl, "the store says no");
    EXPECT_ERROR(data["x"].view(3000), io, kUrl, "the store says no");
    EXPECT_ERROR(data.check(), io, kUrl, "the store says no");
  }
  store->disturb([](const auto& /*request*/) -> bool { throw std::runtime_error("no handle"); });
  EXPECT_ERROR(data["x"].load(), io, kUrl, "no handle");
}

TEST_F(RemoteFaults, AnAnswerThatIgnoresTheRangeIsRefused) {
  store->disturb([&](const auto& request) {
    request->append(read_file(path));
    request->finish();
    return true;
  });
  EXPECT_ERROR(open_remote(), io, kUrl, "cannot read by range");
}

TEST_F(RemoteFaults, ALoaderLosesNoBatchToAnOutage) {
  remote.cache_size_bytes = 0;
  remote.timeout = std::chrono::milliseconds(50);
  for (const int threads : {0, 2}) {
    blocks.threads = threads;
    Loader loader(open_remote(), blocks);
    Loader::Pass pass = loader.start_pass();
    Numbers seen;
    const auto take = [&](std::size_t until) {
      for (Batch batch; seen.size() < until && pass.next(batch);) {
        std::ranges::copy(batch["y"].values.as<std::int64_t>(), std::back_inserter(seen));
      }
    };
    take(1);
    stall();
    EXPECT_ERROR(take(kSamples), io, kUrl, "timed out");
    store->disturb({});
    // Each request whose last try was lost before this still fails once.
    for (std::uint64_t left = store->requests; left > 0 && error_of([&] { take(kSamples); });)
      --left;
    std::ranges::sort(seen);
    EXPECT_EQ(seen, range(0, kSamples));
  }
}

TEST_F(RemoteFaults, ThreadsThatWaitForASilentStoreCanBeInterrupted) {
  struct Interrupt : std::exception {};
  remote.timeout = std::chrono::hours(1);
  const Dataset data = open_remote();
  stall();
  // As Ctrl-C does, it comes once.
  const auto expect_interrupted = [](const std::function<void()>& action) {
    bool has_come = false;
    const ProgressScope scope([&](const Progress& /*progress*/) {
      if (!std::exchange(has_come, true)) throw Interrupt();
    });
    EXPECT_THROW(action(), Interrupt);
  };
  expect_interrupted([&] { open_remote(); });
  expect_interrupted([&] { data["x"].load(); });
  expect_interrupted([&] { data["x"].column_stats(); });
  expect_interrupted([&] { data.check(); });
  for (const int threads : {0, 1, 3}) {
    for (const Shuffle shuffle : {Shuffle::none, Shuffle::full, Shuffle::blocks}) {
      const LoaderOptions options{.batch_size = 100, .shuffle = shuffle, .threads = threads};
      expect_interrupted([&] { check_epoch(data, data, options); });
    }
  }
}

TEST_F(RemoteFaults, NoByteOfALaterVersionPasses) {
  const Batch old = samples(1, 8 * kSamples);
  const Batch next = samples(2, 8 * kSamples);
  for (const std::uint64_t cache_bytes : {0, 1 << 30}) {
    remote.cache_size_bytes = cache_bytes;
    save(path, old, {.sync = false});
    const Dataset data = open(kUrl, {.verify = false, .remote = remote});
    data["x"].view(0);
    save(path, next, {.sync = false});
    // The first has its checksums in memory, and the others fetch them.
    for (const std::int64_t row : {20, 20'000, 47'999}) {
      EXPECT_ERROR(data["x"].view(row), corrupt, kUrl, "changed after it was opened");
    }
    EXPECT_ERROR(data["x"].load(), corrupt, kUrl, "changed after it was opened");
    // Nor has the cache been spoilt for the first version.
    save(path, old, {.sync = false});
    EXPECT_TRUE(same(open_remote()["x"].load(), old["x"]));
  }
}

TEST_F(RemoteFaults, AShardThatIsMissingOrReplacedIsNamed) {
  save(directory / "set", samples(), {.sync = false, .shard_size_bytes = 2'100'000});
  const std::vector<ShardInfo> shards = open(directory / "set").shards();
  const Dataset cached = open_remote("test://set");
  read_all(cached);
  std::filesystem::rename(shards[0].path, shards[1].path);
  EXPECT_EQ(cached.check().damage.size(), 2);
  remote.cache_size_bytes = 0;
  const Field x = open_remote("test://set")["x"];
  EXPECT_ERROR(x.view(0), corrupt, shards[0].path.filename(), "the shard is missing");
  EXPECT_ERROR(x.view(3000), corrupt, shards[1].path.filename(), "not the shard");
  EXPECT_TRUE(same(x.view(5999), take(samples()["x"], Numbers{5999})));
}

TEST_F(RemoteFaults, BytesThatWereDamagedOnTheirWayAreFetchedAgain) {
  const Dataset data = open_remote();
  bool has_flipped = false;
  store->disturb([&](const auto& request) {
    store->answer(*request, request->size_bytes() > 1'000'000 && !std::exchange(has_flipped, true));
    return true;
  });
  EXPECT_EQ(check_epoch(data, open(path), blocks), kSamples);
  EXPECT_TRUE(has_flipped);
}

TEST_F(RemoteFaults, SoAreChecksumsAndTheHead) {
  remote.cache_size_bytes = 0;
  const Batch batch = samples(1, 500);
  save(path, batch, {.sync = false});
  const Bytes whole = read_file(path);
  // Each request in turn has all but its first bytes inverted.
  for (std::uint64_t damaged = 0; damaged == 0 || damaged < store->requests; ++damaged) {
    store->forget_counts();
    store->disturb([&](const auto& request) {
      if (store->requests != damaged + 1) return false;
      const auto rest = std::span(whole).subspan(request->offset());
      Bytes bytes(rest.begin(), rest.begin() + std::min(rest.size(), request->size_bytes()));
      for (std::size_t i = 64; i < bytes.size(); ++i) bytes[i] = ~bytes[i];
      request->append(bytes);
      request->finish();
      return true;
    });
    EXPECT_TRUE(same(read_all(open_remote()), batch)) << damaged;
    if (damaged > 20) break;
  }
}

TEST_F(RemoteFaults, CheckReadsTheStoreAndNotTheCache) {
  const Dataset data = open_remote();
  read_all(data);
  flip_byte(path, 5'000'000);
  const std::vector<Damage> found = data.check().damage;
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].first_sample, open(path).check().damage[0].first_sample);
  EXPECT_TRUE(same(read_all(data), samples()));
}

TEST_F(RemoteFaults, APassGoesOnInAForkedChild) {
  remote.cache_size_bytes = 0;
  blocks.threads = 2;
  const Dataset local = open(path);
  Loader loader(open_remote(), blocks);
  Loader::Pass pass = loader.start_pass();
  Batch batch;
  ASSERT_TRUE(pass.next(batch));
  const auto finish = [&] {
    int batches = 1;
    for (; pass.next(batch); ++batches) {
      EXPECT_TRUE(same(batch, local.gather(batch["y"].values.as<std::int64_t>())));
    }
    EXPECT_EQ(batches, 12);
  };
  EXPECT_EQ(Child(finish).wait(), 0);
  finish();
}

}  // namespace
}  // namespace spmap::test
