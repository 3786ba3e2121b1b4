#pragma once

// The library's only threads: one pool, and the ways to put it to work. The pool starts a thread
// whenever none is idle, so a job never waits behind another, and each caller bounds its own
// share. A forked child starts with an empty pool.

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "core/private_api.hpp"

namespace spmap::detail {

/// `requested`, or if that is 0 the cores that the affinity mask and cgroup quotas allow.
SPMAP_PRIVATE_API int thread_count(int requested);

/// For tasks that spend their time waiting for a store, such as opening its files.
inline constexpr int kThreadsToWaitForStore = 64;

/// Runs `job`, which must not throw, on a thread of the pool. Returns false, without running it, if
/// the system has no thread to give.
bool run_in_background(std::function<void()> job);

/// Runs `task(0)`, `task(1)`, ... on the pool, and lets one thread, the consumer, wait for them in
/// that order. A consumer that keeps at most n tasks pending can give task i the slot i % n for its
/// input and result. All methods are the consumer's.
class SPMAP_PRIVATE_API OrderedTasks {
 public:
  /// At most `threads` tasks run at once. If `consumer_works`, the consumer counts as one of these
  /// threads, and runs tasks while it would otherwise wait.
  OrderedTasks(int threads, std::function<void(std::int64_t)> task, bool consumer_works = true);
  OrderedTasks(const OrderedTasks&) = delete;
  OrderedTasks& operator=(const OrderedTasks&) = delete;
  /// Drops the tasks that have not begun, and cancels and waits for those that are running.
  ~OrderedTasks();

  /// Lets the next `count` tasks start.
  void add(std::int64_t count = 1);
  /// Waits for task number finished(), which must be pending, and rethrows what it threw. It counts
  /// as finished either way. A long wait calls heed_interruptions(); if that throws, the task is
  /// still pending.
  void finish_next();
  void set_consumer_works(bool consumer_works);

  std::int64_t added() const noexcept { return added_; }
  std::int64_t finished() const noexcept { return finished_; }
  std::int64_t pending() const noexcept { return added_ - finished_; }
  /// True in a forked child, where the threads are gone and may have left their tasks half done.
  /// The object may then only be destroyed, and the tasks' slots not even that.
  bool is_orphaned() const noexcept;

 private:
  class __attribute__((visibility("hidden"))) Shared;
  std::shared_ptr<Shared> shared_;  // With the pool's threads, which may outlive this object.
  std::int64_t added_ = 0;
  std::int64_t finished_ = 0;
  std::uint64_t fork_depth_;
};

/// Runs `task(0)` to `task(count - 1)` on up to `threads` threads, the caller's included. If tasks
/// throw, the exception of the lowest one is rethrown, so errors do not depend on timing.
void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& task);

/// A number that is different in a forked child, where the parent's threads are gone.
std::uint64_t fork_depth() noexcept;

/// Call it every few hundredths of a second in a wait that may be long. It throws if this thread's
/// CancelScope is cancelled, and lets its ProgressScope throw, which is how Python heeds Ctrl-C.
SPMAP_PRIVATE_API void heed_interruptions();

/// The one mutex for `Owner`'s process-wide state. It is held across fork, so that a child never
/// inherits it locked. Never take one such mutex while holding another.
template <class Owner>
std::mutex& process_mutex() {
  static std::mutex mutex;
  static pthread_once_t once = PTHREAD_ONCE_INIT;  // Unlike a static's guard, it survives fork.
  pthread_once(&once, [] {
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  });
  return mutex;
}

/// The State of this process. A forked child starts with a new one, since a thread of its parent
/// may have been changing the old one.
template <class State>
class ForkedAnew {
 public:
  ForkedAnew() = default;
  ForkedAnew(const ForkedAnew&) = delete;
  ForkedAnew& operator=(const ForkedAnew&) = delete;
  ~ForkedAnew() {
    if (fork_depth_ == fork_depth()) delete state_;
  }

  State& get() {
    const std::lock_guard lock(process_mutex<ForkedAnew>());
    if (fork_depth_ != fork_depth()) state_ = new State();
    fork_depth_ = fork_depth();
    return *state_;
  }

 private:
  State* state_ = new State();
  std::uint64_t fork_depth_ = fork_depth();
};

}  // namespace spmap::detail
