#include "core/threads.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "core/system_limits.hpp"
#include "spmap/error.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

using Lock = std::unique_lock<std::mutex>;

/// About what it costs to put a thread to sleep and wake it.
constexpr std::chrono::microseconds kWakeTime{50};
/// A thread ends after this long without a job, so that a process at rest has none of ours.
constexpr std::chrono::seconds kIdleTime{1};
/// A task that takes this long is most likely waiting for a store.
constexpr std::chrono::milliseconds kLongWait{200};

/// How often heed_interruptions() has thrown on this thread.
thread_local std::uint64_t interruptions = 0;

class ThreadPool {
 public:
  static bool run(std::function<void()> job) {
    Lock lock(mutex());
    // Never destroyed: its threads may outlive every static object, and in a forked child its
    // condition variable counts waiters that do not exist.
    static ThreadPool* pool = nullptr;
    if (pool == nullptr || pool->fork_depth_ != fork_depth()) pool = new ThreadPool(pool);
    if (pool->jobs_.size() >= pool->idle_threads_) {
      try {
        std::thread(&ThreadPool::serve, pool).detach();
      } catch (const std::system_error&) {
        return false;
      }
      ++pool->idle_threads_;
    }
    pool->jobs_.push_back(std::move(job));
    std::condition_variable& job_added = pool->job_added_;
    lock.unlock();
    job_added.notify_one();
    return true;
  }

 private:
  explicit ThreadPool(const ThreadPool* of_parent) : of_parent_(of_parent) {}
  static std::mutex& mutex() { return process_mutex<ThreadPool>(); }

  void serve() {
    Lock lock(mutex());
    while (job_added_.wait_for(lock, kIdleTime, [this] { return !jobs_.empty(); })) {
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --idle_threads_;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      ++idle_threads_;
    }
    --idle_threads_;
  }

  [[maybe_unused]] const ThreadPool* of_parent_;  // Kept, so that leak checkers can reach it.
  std::uint64_t fork_depth_ = fork_depth();
  std::condition_variable job_added_;
  std::deque<std::function<void()>> jobs_;
  std::size_t idle_threads_ = 0;
};

}  // namespace

int thread_count(int requested) {
  if (requested > 0) return requested;
  static std::atomic<int> quota = -1;
  if (quota < 0) quota = cpu_quota_cores();
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  return quota == 0 ? cores : std::min(cores, quota.load());
}

bool run_in_background(std::function<void()> job) { return ThreadPool::run(std::move(job)); }

void heed_interruptions() try { ProgressScope::report({"waiting"}); } catch (const Error& error) {
  ++interruptions;
  // Without this number, it would pass for a fault of the data.
  throw Error(error.code(), error.place(), error.cause(), ECANCELED);
} catch (...) {
  ++interruptions;
  throw;
}

std::uint64_t fork_depth() noexcept {
  static std::uint64_t depth = 0;  // Changes only while the process has one thread.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

namespace {
// At load time, so that no thread registers the handler while another forks.
[[maybe_unused]] const std::uint64_t first_fork_depth = fork_depth();
}  // namespace

/// A helper is a job of the pool that runs tasks until none is left to begin.
class OrderedTasks::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(int threads, std::function<void(std::int64_t)> task, bool consumer_works)
      : task_(std::move(task)), threads_(threads), consumer_works_(consumer_works) {}

  void add(std::int64_t count) {
    Lock lock(mutex_);
    outcomes_.resize(outcomes_.size() + static_cast<std::size_t>(count));
    ++changes_;
    start_helpers(lock);
  }

  void set_consumer_works(bool consumer_works) {
    if (consumer_works == consumer_works_) return;
    Lock lock(mutex_);
    consumer_works_ = consumer_works;
    start_helpers(lock);
  }

  Lock await_next() {
    Lock lock(mutex_);
    while (!outcomes_.front().is_done) {
      // Without a helper, as when the system has no thread to give, the consumer must work.
      if ((consumer_works_ || helpers_ == 0) && waiting_tasks() > 0) {
        const std::uint64_t earlier = interruptions;
        const std::exception_ptr error = run_next(lock);
        // It is meant for the consumer, and cannot wait for that task's turn.
        if (error && interruptions != earlier) std::rethrow_exception(error);
      } else if (!poll_for_change(lock) &&
                 task_done_.wait_for(lock, kLongWait) == std::cv_status::timeout) {
        lock.unlock();
        heed_interruptions();
        lock.lock();
      }
    }
    return lock;
  }

  std::exception_ptr finish_next() {
    const Lock lock = await_next();
    std::exception_ptr error = std::move(outcomes_.front().error);
    outcomes_.pop_front();
    ++first_pending_;
    return error;
  }

  void stop() {
    Lock lock(mutex_);
    outcomes_.resize(static_cast<std::size_t>(next_to_run_ - first_pending_));
    is_stopped_ = true;
    ++changes_;
    task_done_.wait(lock, [this] { return running_ == 0; });
    // What the task and its errors own is freed here, not by a helper at some later time.
    outcomes_.clear();
    first_pending_ = next_to_run_;
    task_ = nullptr;
  }

 private:
  struct Outcome {
    bool is_done = false;
    std::exception_ptr error;
  };

  std::int64_t waiting_tasks() const noexcept {
    return first_pending_ + std::ssize(outcomes_) - next_to_run_;
  }
  int most_helpers() const noexcept { return threads_ - (consumer_works_ ? 1 : 0); }

  /// Releases the lock.
  void start_helpers(Lock& lock) {
    const std::int64_t free_helpers = helpers_ - running_;
    int wanted = static_cast<int>(std::max<std::int64_t>(
        0, std::min<std::int64_t>(most_helpers() - helpers_, waiting_tasks() - free_helpers)));
    helpers_ += wanted;
    lock.unlock();
    while (wanted > 0 && run_in_background([self = shared_from_this()] { self->help(); })) --wanted;
    if (wanted == 0) return;
    const Lock again(mutex_);
    helpers_ -= wanted;
  }

  void help() {
    const CancelScope cancellation(is_stopped_);
    Lock lock(mutex_);
    while (!is_stopped_ && helpers_ <= most_helpers()) {
      if (waiting_tasks() > 0) {
        run_next(lock);
      } else if (!poll_for_change(lock)) {
        break;
      }
    }
    --helpers_;
  }

  /// Returns what the task threw, which is also its outcome.
  std::exception_ptr run_next(Lock& lock) {
    const std::int64_t number = next_to_run_++;
    ++running_;
    lock.unlock();
    std::exception_ptr error;
    try {
      task_(number);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    outcomes_[static_cast<std::size_t>(number - first_pending_)] = {true, error};
    --running_;
    ++changes_;
    if (number == first_pending_ || is_stopped_) task_done_.notify_one();
    return error;
  }

  /// Whether a task is added or ends within the time that sleeping would cost. A short task takes
  /// less than that. A consumer that does not work has other uses for the cores, so nobody polls.
  bool poll_for_change(Lock& lock) {
    if (!consumer_works_) return false;
    const std::uint64_t seen = changes_;
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + kWakeTime;
    while (changes_ == seen && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    lock.lock();
    return changes_ != seen;
  }

  std::function<void(std::int64_t)> task_;
  const int threads_;

  std::mutex mutex_;  // Guards all below. The consumer may read what only it changes.
  std::condition_variable task_done_;
  std::deque<Outcome> outcomes_;  // One for each pending task.
  std::int64_t first_pending_ = 0;
  std::int64_t next_to_run_ = 0;
  int helpers_ = 0;
  int running_ = 0;
  bool consumer_works_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<std::uint64_t> changes_ = 0;  // Atomic, so that it can be polled without the lock.
};

OrderedTasks::OrderedTasks(int threads, std::function<void(std::int64_t)> task, bool consumer_works)
    : shared_(std::make_shared<Shared>(threads, std::move(task), consumer_works)),
      fork_depth_(fork_depth()) {}

OrderedTasks::~OrderedTasks() {
  if (!is_orphaned()) {
    shared_->stop();
  } else {
    // A thread of the parent may have held its lock, so it can be neither used nor destroyed.
    [[maybe_unused]] const auto* abandoned =
        new (std::nothrow) std::shared_ptr<Shared>(std::move(shared_));
  }
}

void OrderedTasks::add(std::int64_t count) {
  shared_->add(count);
  added_ += count;
}

void OrderedTasks::finish_next() {
  const std::exception_ptr error = shared_->finish_next();
  ++finished_;
  if (error) std::rethrow_exception(error);
}

void OrderedTasks::set_consumer_works(bool consumer_works) {
  shared_->set_consumer_works(consumer_works);
}

bool OrderedTasks::is_orphaned() const noexcept { return fork_depth_ != fork_depth(); }

void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& task) {
  if (count <= 1 || threads <= 1) {
    for (std::size_t i = 0; i < count; ++i) task(i);
    return;
  }
  OrderedTasks tasks(threads, [&task](std::int64_t i) { task(static_cast<std::size_t>(i)); });
  tasks.add(static_cast<std::int64_t>(count));
  while (tasks.pending() > 0) tasks.finish_next();
}

}  // namespace spmap::detail
