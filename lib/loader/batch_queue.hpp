#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "loader/schedule.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

/// Makes the batches of some steps on background threads, and hands them over in order.
///
/// A small batch is made in less time than a thread takes to wake. So while the consumer comes
/// straight back for more, it works in place of one of several threads, and nobody goes to sleep.
class BatchQueue {
 public:
  using Make = std::function<void(std::int64_t step, Batch& batch)>;

  /// At most `capacity` batches are ready or being made.
  BatchQueue(Make make, Interval steps, int threads, int capacity);
  BatchQueue(const BatchQueue&) = delete;
  BatchQueue& operator=(const BatchQueue&) = delete;
  /// Waits only for the batches that are being made. Not for use in a forked child.
  ~BatchQueue();

  /// Swaps the next step's batch into `batch`, or throws what making it threw.
  void take(Batch& batch);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  struct Slot {
    Batch batch;
    std::exception_ptr error;
    bool ready = false;
  };

  void work(bool is_spare);
  void stop();
  bool can_claim() const noexcept;
  void make_next(Lock& lock);
  void await_change(Lock& lock, std::condition_variable& signal);
  Slot& slot_of(std::int64_t step) noexcept { return slots_[step % std::ssize(slots_)]; }

  Make make_;
  std::int64_t end_;
  std::vector<std::thread> threads_;
  Clock::time_point last_return_;

  std::mutex mutex_;  // Guards all below, except a slot whose batch is being made.
  std::condition_variable batch_ready_;
  std::condition_variable slot_free_;
  std::condition_variable spare_needed_;
  std::vector<Slot> slots_;
  std::int64_t next_to_take_;
  std::int64_t next_to_make_;
  bool consumer_works_ = false;
  bool stopping_ = false;
  /// Counts the events that a thread may wait for, so that it can poll without the lock.
  std::atomic<std::uint64_t> changes_{0};
};

}  // namespace spmap::detail
