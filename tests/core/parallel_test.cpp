#include "core/threads.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace spmap::detail {
namespace {

TEST(ParallelFor, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    for (const std::size_t count : {0, 1, 100}) {
      std::vector<int> runs(count);
      parallel_for(count, threads, [&](std::size_t task) { ++runs[task]; });
      EXPECT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(ParallelFor, RethrowsTheErrorOfTheLowestTask) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    try {
      parallel_for(50, 4, [](std::size_t task) {
        if (task >= 17) throw std::runtime_error(std::to_string(task));
      });
      FAIL() << "nothing was thrown";
    } catch (const std::runtime_error& error) {
      EXPECT_STREQ(error.what(), "17");
    }
  }
}

}  // namespace
}  // namespace spmap::detail
