#include <unistd.h>

#include <thread>

#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class SharedReader : public StorageTest {
 protected:
  void expect_random_batches(const Dataset& data, std::uint64_t seed) const {
    Random own_random(seed);
    Batch out;
    for (int step = 0; step < 20; ++step) {
      const Numbers rows = own_random.rows(16, data.size());
      data.gather(rows, out);
      ASSERT_TRUE(same(out, take(batch, rows)));
    }
    EXPECT_TRUE(same(data["x"].load(true), batch["x"]));
  }
  const Batch batch = random.batch(600);
};
FOR_EACH_STORAGE(SharedReader);

TEST_P(SharedReader, ThreadsRaceToOpenShardsAndVerifyPieces) {
  const Dataset data = stored(batch, {.shard_size_bytes = 10'000});
  std::vector<std::jthread> threads(4);
  for (std::size_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([&, seed] { expect_random_batches(data, seed); });
  }
}

TEST_P(SharedReader, ParentAndChildReadAfterFork) {
  const Dataset data = stored(batch, {.shard_size_bytes = 10'000});
  data.gather(Numbers{0});
  Child child([&] { expect_random_batches(data, 1); });
  expect_random_batches(data, 2);
  EXPECT_EQ(child.wait(), 0);
}

TEST_P(SharedReader, ForkWhileAnotherThreadReadsLeavesNoLockHeld) {
#if defined(SPMAP_SANITIZE_THREAD) || defined(SPMAP_SANITIZE_ADDRESS)
  GTEST_SKIP() << "a sanitizer's own allocator does not survive this";
#endif
  stored(batch, {.shard_size_bytes = 10'000});
  const Dataset data = reopen();
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) read_all(data);
  });
  for (int attempt = 0; attempt < 5; ++attempt) {
    Child child([&] {
      alarm(120);
      EXPECT_TRUE(same(read_all(data), batch));
    });
    ASSERT_EQ(child.wait(), 0);
  }
}

}  // namespace
}  // namespace spmap::test
