#include "loader/batch_queue.hpp"

#include <system_error>
#include <utility>

#include "core/fail.hpp"

namespace spmap::detail {
namespace {

/// About what it costs to put a thread to sleep and wake it.
constexpr std::chrono::microseconds kWakeTime{50};

}  // namespace

BatchQueue::BatchQueue(Make make, Interval steps, int threads, int capacity)
    : make_(std::move(make)),
      end_(steps.last),
      slots_(capacity),
      next_to_take_(steps.first),
      next_to_make_(steps.first) {
  threads_.reserve(threads);
  try {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this, i] { work(i == 1); });
  } catch (const std::system_error& error) {
    stop();
    fail_system("loader", "start a background thread", error.code().value());
  }
}

BatchQueue::~BatchQueue() { stop(); }

void BatchQueue::stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
    ++changes_;
  }
  slot_free_.notify_all();
  spare_needed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool BatchQueue::can_claim() const noexcept {
  return next_to_make_ < end_ && next_to_make_ - next_to_take_ < std::ssize(slots_);
}

void BatchQueue::work(bool is_spare) {
  Lock lock(mutex_);
  while (!stopping_ && next_to_make_ < end_) {
    if (is_spare && consumer_works_) {
      slot_free_.notify_one();  // In case this thread was woken for a free slot.
      spare_needed_.wait(lock);
    } else if (can_claim()) {
      make_next(lock);
    } else {
      await_change(lock, slot_free_);
    }
  }
}

void BatchQueue::make_next(Lock& lock) {
  const std::int64_t step = next_to_make_++;
  Slot& slot = slot_of(step);
  lock.unlock();
  try {
    make_(step, slot.batch);
  } catch (...) {
    slot.error = std::current_exception();
  }
  lock.lock();
  slot.ready = true;
  ++changes_;
  if (step == next_to_take_) batch_ready_.notify_one();
}

void BatchQueue::await_change(Lock& lock, std::condition_variable& signal) {
  const std::uint64_t seen = changes_;
  if (consumer_works_) {
    lock.unlock();
    const Clock::time_point deadline = Clock::now() + kWakeTime;
    while (changes_ == seen && Clock::now() < deadline) std::this_thread::yield();
    lock.lock();
  }
  if (changes_ == seen) signal.wait(lock);
}

void BatchQueue::take(Batch& batch) {
  const bool eager = threads_.size() > 1 && Clock::now() - last_return_ < kWakeTime;
  Lock lock(mutex_);
  if (std::exchange(consumer_works_, eager) && !eager) spare_needed_.notify_one();
  Slot& slot = slot_of(next_to_take_);
  while (!slot.ready) {
    if (eager && can_claim()) {
      make_next(lock);
    } else {
      await_change(lock, batch_ready_);
    }
  }
  const std::exception_ptr error = std::exchange(slot.error, nullptr);
  if (!error) std::swap(batch, slot.batch);
  slot.ready = false;
  ++next_to_take_;
  ++changes_;
  lock.unlock();
  slot_free_.notify_one();
  last_return_ = Clock::now();
  if (error) std::rethrow_exception(error);
}

}  // namespace spmap::detail
