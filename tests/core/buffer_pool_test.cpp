// The buffers here are never written, so they cost no memory beyond the pool's own links.

#include "core/buffer_pool.hpp"

#include <functional>
#include <map>

#include "support/storage.hpp"

namespace spmap::test {
namespace {

using detail::pool_usage;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

/// Holds `count` arrays at once, and then drops them.
void use_arrays(std::size_t count, std::size_t size_bytes) {
  std::vector<Array> arrays(count);
  for (Array& array : arrays) array = Array::allocate(DType::uint8, size_bytes);
}

/// Batches of two arrays and their pointers, each made while the last is still held. Their sizes
/// vary across the border of a size class, and the last is short.
void run_pool_epoch(std::size_t array_bytes) {
  std::vector<Array> held;
  for (const std::size_t percent : {97, 103, 100, 94, 106, 99, 101, 30}) {
    const std::size_t size_bytes = array_bytes * percent / 100;
    held = {Array::allocate(DType::uint8, size_bytes), Array::allocate(DType::uint8, size_bytes),
            Array::allocate(DType::int32, 513)};
  }
}

std::uint64_t misses_in(const std::function<void()>& work) {
  const std::uint64_t before = pool_usage().misses;
  work();
  return pool_usage().misses - before;
}

TEST(BufferPool, ALaterEpochNeedsNoNewBufferWhateverCameBefore) {
  const std::map<std::string, std::function<void()>> histories = {
      {"many small arrays", [] { use_arrays(100, 300 * kKiB); }},
      {"a pool full of them", [] { use_arrays(1000, 300 * kKiB); }},
      {"two large arrays", [] { use_arrays(2, 120 * kMiB); }},
      {"arrays of many sizes",
       [] {
         for (std::size_t size = kKiB; size < 15 * kMiB; size += size / 5) use_arrays(3, size);
       }},
  };
  for (const std::size_t array_bytes : {128 * kKiB, 3 * kMiB + 512 * kKiB, 12 * kMiB}) {
    for (const auto& [name, history] : histories) {
      history();
      run_pool_epoch(array_bytes);
      EXPECT_EQ(misses_in([&] { run_pool_epoch(array_bytes); }), 0U)
          << array_bytes << " bytes, after " << name;
      EXPECT_LE(pool_usage().idle_bytes, detail::kPoolLimitBytes);
    }
  }
}

TEST(BufferPool, TwoCyclesThatTakeTurnsBothStay) {
  const auto train_and_validate = [] {
    run_pool_epoch(2 * kMiB);
    run_pool_epoch(9 * kMiB);
  };
  train_and_validate();
  EXPECT_EQ(misses_in(train_and_validate), 0U);
}

TEST(BufferPool, ANewBufferDisplacesALargeOneThatWasUsedOnce) {
  use_arrays(40, 7 * kMiB);  // This leaves room for nothing older.
  use_arrays(1, 100 * kMiB);
  const std::size_t idle_bytes = pool_usage().idle_bytes;
  const Array other = Array::allocate(DType::uint8, 40 * kMiB);
  EXPECT_LE(pool_usage().idle_bytes, idle_bytes - 100 * kMiB);
}

TEST(BufferPool, AddsLittleToTheMostThatWasInUse) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, whose pool has no history.
  const auto change_sizes = [] {
    for (std::size_t size = 256 * kKiB; size <= 8 * kMiB; size *= 2) {
      use_arrays(8 * kMiB / size, size);
    }
    // Each round held 10 MiB, with the headroom.
    std::exit(pool_usage().idle_bytes <= 26 * kMiB ? 0 : 1);
  };
  EXPECT_EXIT(change_sizes(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace spmap::test
