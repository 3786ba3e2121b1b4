#include "core/threads.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <set>
#include <thread>
#include <vector>

#include "support/process.hpp"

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

/// The kernel's numbers of the threads that run `count` tasks which wait for each other.
std::set<pid_t> threads_of_a_meeting(int count) {
  std::latch all_here(count);
  std::vector<pid_t> threads(count);
  parallel_for(threads.size(), count, [&](std::size_t task) {
    threads[task] = gettid();
    all_here.arrive_and_wait();
  });
  return {threads.begin(), threads.end()};
}

TEST(ThreadPool, ReusesItsThreads) {
  std::set<pid_t> all;
  for (int call = 0; call < 200; ++call) all.merge(threads_of_a_meeting(2));
  EXPECT_LT(all.size(), 100U);
}

TEST(ThreadPool, HasThreadsAgainInAForkedChild) {
  EXPECT_EQ(threads_of_a_meeting(4).size(), 4U);
  EXPECT_EQ(test::Child([] { EXPECT_EQ(threads_of_a_meeting(4).size(), 4U); }).wait(), 0);
}

TEST(OrderedTasks, NeverRunMoreAtOnceThanAllowed) {
  for (const bool consumer_works : {false, true}) {
    std::atomic<int> running = 0;
    const auto task = [&](std::int64_t /*number*/) {
      EXPECT_LE(++running, 3);
      std::this_thread::yield();
      --running;
    };
    OrderedTasks tasks(3, task, consumer_works);
    tasks.add(500);
    while (tasks.pending() > 0) tasks.finish_next();
  }
}

TEST(OrderedTasks, ThrowInTurnAndGoOn) {
  OrderedTasks tasks(4, [](std::int64_t number) {
    if (number % 3 == 1) throw std::runtime_error("refused");
  });
  tasks.add(30);
  for (int number = 0; number < 30; ++number) {
    if (number % 3 == 1) {
      EXPECT_THROW(tasks.finish_next(), std::runtime_error);
    } else {
      tasks.finish_next();
    }
  }
  EXPECT_EQ(tasks.finished(), 30);
}

TEST(OrderedTasks, WaitForRunningTasksWhenDestroyed) {
  std::atomic<int> begun = 0;
  std::atomic<int> ended = 0;
  {
    const auto task = [&](std::int64_t /*number*/) {
      ++begun;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      ++ended;
    };
    OrderedTasks tasks(2, task, false);
    tasks.add(10'000);
    while (begun == 0) std::this_thread::yield();
  }
  EXPECT_EQ(begun, ended);
  EXPECT_LT(begun, 10'000);
}

}  // namespace
}  // namespace spmap::detail
