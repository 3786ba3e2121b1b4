#include "remote/dispatcher.hpp"

#include <chrono>
#include <utility>

#include "core/fail.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

using RangeState = WantedRange::State;

bool read_from_cache(const WantedRange& wanted) noexcept try {
  const RemoteFile& file = *wanted.file;
  return file.cache->read(file.content.value(), wanted.range.first,
                          {wanted.into.get(), wanted.range.size()},
                          !wanted.manner.is_verified_later);
} catch (const std::exception&) {
  return false;
}

}  // namespace

Dispatcher::~Dispatcher() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  doorbell_->ring();
  changed_.wait(lock, [this] { return !is_running_; });
}

void Dispatcher::add(const Connection& connection, const std::shared_ptr<WantedRange>& wanted) {
  {
    const std::lock_guard lock(mutex_);
    add_locked(connection, wanted);
  }
  doorbell_->ring();
}

void Dispatcher::await(const Connection& connection, const std::shared_ptr<WantedRange>& wanted) {
  constexpr std::chrono::milliseconds kBetweenChecks{50};
  int misses = 0;
  std::unique_lock lock(mutex_);
  const auto ask_again = [&] {
    wanted->state = RangeState::waiting;
    wanted->manner.urgent = true;
    add_locked(connection, wanted);
    doorbell_->ring();
  };
  // The store may be back since a read ahead found it down.
  if (wanted->state == RangeState::failed && is_outage(wanted->error.value())) ask_again();
  while (wanted->state != RangeState::done) {
    if (wanted->state == RangeState::failed) throw Error(wanted->error.value());
    if (wanted->state != RangeState::cached) {
      changed_.wait_for(lock, kBetweenChecks);
      lock.unlock();
      heed_interruptions();
      lock.lock();
      continue;
    }
    wanted->state = RangeState::being_read_from_cache;
    lock.unlock();
    const bool is_read = read_from_cache(*wanted);
    lock.lock();
    if (is_read) {
      wanted->state = RangeState::done;
      changed_.notify_all();
    } else {
      wanted->manner.skips_cache = ++misses > 1;
      ask_again();
    }
  }
}

void Dispatcher::add_locked(const Connection& connection,
                            const std::shared_ptr<WantedRange>& wanted) {
  added_.push_back(wanted);
  if (!is_running_) is_running_ = run_in_background([this, &connection] { run(connection); });
  if (!is_running_) fail_waiting(added_, EAGAIN);
}

void Dispatcher::run(const Connection& connection) noexcept {
  std::vector<std::weak_ptr<WantedRange>> taken;
  std::unique_lock lock(mutex_, std::defer_lock);
  do {
    if (lock) lock.unlock();
    try {
      serve(connection, taken);
    } catch (const std::exception&) {
      const std::lock_guard failing(mutex_);
      fail_waiting(taken, ENOMEM);
    }
    lock.lock();
  } while (!added_.empty() && !is_stopped_);
  is_running_ = false;
  changed_.notify_all();
}

/// Until nothing has been wanted for a while. `taken` has at least the ranges that are not settled.
void Dispatcher::serve(const Connection& connection,
                       std::vector<std::weak_ptr<WantedRange>>& taken) {
  constexpr std::chrono::milliseconds kBetweenPolls{5};
  constexpr std::chrono::milliseconds kLinger{200};
  const auto settle = [this](WantedRange& wanted, RangeState state, std::optional<Error> error) {
    const std::lock_guard lock(mutex_);
    wanted.error = std::move(error);
    wanted.state = state;
    changed_.notify_all();
  };
  Transfers transfers(connection.options, connection.cache ? &*connection.cache : nullptr,
                      doorbell_, settle);
  do {
    std::unique_lock lock(mutex_);
    if (is_stopped_) return;
    const std::vector<std::weak_ptr<WantedRange>> added = std::exchange(added_, {});
    lock.unlock();
    if (taken.size() + added.size() > taken.capacity()) {
      std::erase_if(taken, [](const auto& wanted) { return wanted.expired(); });
    }
    taken.insert(taken.end(), added.begin(), added.end());
    for (const auto& each : added) {
      if (const std::shared_ptr<WantedRange> wanted = each.lock()) transfers.add(wanted);
    }
    transfers.poll();
  } while (doorbell_->wait_for(transfers.is_idle() ? kLinger : kBetweenPolls) ||
           !transfers.is_idle());
}

/// Call it under the lock.
void Dispatcher::fail_waiting(std::vector<std::weak_ptr<WantedRange>>& ranges, int error_number) {
  for (const auto& each : std::exchange(ranges, {})) {
    const std::shared_ptr<WantedRange> wanted = each.lock();
    if (!wanted || wanted->state != RangeState::waiting) continue;
    wanted->error = Error(ErrorCode::io, {.file = wanted->file->url},
                          "cannot read: the system has no thread or memory to give", error_number);
    wanted->state = RangeState::failed;
  }
  changed_.notify_all();
}

}  // namespace spmap::detail
