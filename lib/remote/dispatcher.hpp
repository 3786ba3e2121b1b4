#pragma once

// Where readers and the store meet. One thread of the pool runs Transfers while ranges are wanted,
// and readers wait for it in a way that can be interrupted.

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "remote/remote_reader.hpp"
#include "remote/transfers.hpp"

namespace spmap::detail {

/// Safe on any thread, but not after fork. All calls must give one `connection`, which outlives it.
class Dispatcher {
 public:
  using Connection = RemoteReader::Connection;

  Dispatcher() = default;
  ~Dispatcher();
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  /// The range must be waiting.
  void add(const Connection& connection, const std::shared_ptr<WantedRange>& wanted);
  /// Returns once the bytes are in place. Several threads may wait for one range.
  void await(const Connection& connection, const std::shared_ptr<WantedRange>& wanted);

 private:
  void add_locked(const Connection& connection, const std::shared_ptr<WantedRange>& wanted);
  void run(const Connection& connection) noexcept;
  void serve(const Connection& connection, std::vector<std::weak_ptr<WantedRange>>& taken);
  void fail_waiting(std::vector<std::weak_ptr<WantedRange>>& ranges, int error_number);

  const std::shared_ptr<Doorbell> doorbell_ = std::make_shared<Doorbell>();
  std::mutex mutex_;  // Guards all below, and changes to the states of the ranges.
  std::condition_variable changed_;
  std::vector<std::weak_ptr<WantedRange>> added_;
  bool is_running_ = false;
  bool is_stopped_ = false;
};

}  // namespace spmap::detail
