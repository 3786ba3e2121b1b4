#pragma once

// Seeing each request to a Store through to an end: retries, the time limit, and how many may be
// under way.

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "io/source.hpp"
#include "spmap/array.hpp"
#include "spmap/error.hpp"
#include "spmap/store.hpp"

namespace spmap::detail {

/// Wakes one thread. Safe on any thread.
class Doorbell {
 public:
  void ring();
  /// Returns at once if it has rung since the last wait. False if it did not ring in time.
  bool wait_for(std::chrono::milliseconds longest);

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  bool has_rung_ = false;
};

/// Use it on one thread, which calls poll() whenever the doorbell rings, and often besides.
class StoreClient {
 public:
  struct Answer {
    Array bytes{};  ///< Fewer than were asked for if the object ends.
    std::optional<Error> error{};
    /// Whether the error came after all retries, so that other requests have no better chance.
    bool is_store_down = false;
  };

  StoreClient(const RemoteOptions& options, std::shared_ptr<Doorbell> doorbell);
  ~StoreClient();
  StoreClient(const StoreClient&) = delete;
  StoreClient& operator=(const StoreClient&) = delete;

  /// A later poll() calls `take`, unless `is_wanted` has returned false before.
  void start(std::string url, ByteRange range, std::function<bool()> is_wanted,
             std::function<void(Answer)> take);
  void poll();

  bool is_idle() const noexcept { return jobs_.empty(); }
  /// Whether another request should start. An urgent one may go past the limits by half.
  bool has_room(bool urgent) const noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  class Request;
  struct Job;

  void send(Job& job);
  std::optional<Answer> follow(Job& job, Clock::time_point now);
  std::optional<Answer> retry_or_give_up(Job& job, const Request& failed, Clock::time_point now);

  const RemoteOptions& options_;
  std::shared_ptr<Doorbell> doorbell_;
  std::list<Job> jobs_;
  std::uint64_t bytes_under_way_ = 0;
  std::uint64_t most_bytes_under_way_;
  Clock::time_point last_heard_;
};

}  // namespace spmap::detail
