// Reading ahead of a pass over files without a page cache. What is read then takes this process's
// own memory, and helps no other process. So it reads only for steps that this process is seen to
// be coming to, and drops what is past. A gather reads whatever it does not find.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "core/threads.hpp"
#include "loader/read_ahead.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// A few times the depth of the disk's queue, so that it stays full while a batch is made.
constexpr std::int64_t kHeldSamplesAhead = 1024;
constexpr std::uint64_t kMostBytesAhead = 32 << 20;
constexpr int kInOrderWindowsAhead = 8;

/// The epoch, and the position at which the pass starts.
using PassId = std::pair<std::uint64_t, std::int64_t>;

PassId id_of(const EpochOrder& order) {
  return {order.epoch(), order.schedule().positions(0).first};
}

/// Holds exactly the samples of the next steps. A worker that makes every n-th batch gets those.
class StepHolder final : public ReadAhead {
 public:
  StepHolder(const Prefetcher& prefetcher, const LoaderOptions& options)
      : prefetcher_(prefetcher),
        concurrent_steps_(std::max(options.threads, 1)),
        steps_ahead_(concurrent_steps_ +
                     std::min(kHeldSamplesAhead, prefetcher.samples_in(kMostBytesAhead)) /
                         options.batch_size) {}

  void before(const EpochOrder& order, std::int64_t step) override {
    State& state = state_.get();
    std::vector<std::int64_t> rows;
    for (const std::int64_t later : claim_steps(state, order, step)) {
      order.rows_at(later, rows);
      Hold hold = prefetcher_.hold_rows(rows);
      const std::lock_guard lock(state.mutex);
      const auto claimed = state.holds.find(later);
      if (claimed != state.holds.end() && claimed->second) std::swap(*claimed->second, hold);
    }
  }

  void after(const EpochOrder& /*order*/, std::int64_t step) override {
    State& state = state_.get();
    std::optional<Hold> dropped;
    const std::lock_guard lock(state.mutex);
    std::swap(dropped, state.holds[step]);
  }

 private:
  struct State {
    std::mutex mutex;
    std::optional<PassId> pass;
    std::int64_t last_step = 0;
    std::int64_t last_gap = 0;
    std::map<std::int64_t, std::optional<Hold>> holds;  // By step; empty once its batch is made.
  };

  /// The steps after this one that should be held, and are not yet.
  std::vector<std::int64_t> claim_steps(State& state, const EpochOrder& order,
                                        std::int64_t step) const {
    const std::int64_t disorder = 2 * concurrent_steps_;
    const std::lock_guard lock(state.mutex);
    const bool is_same_pass = std::exchange(state.pass, id_of(order)) == id_of(order);
    const std::int64_t gap = step - std::exchange(state.last_step, step);
    const bool is_regular = is_same_pass && std::exchange(state.last_gap, gap) == gap && gap > 0;
    const bool follows =
        is_regular ||
        (is_same_pass && (concurrent_steps_ > 1 ? std::abs(gap) <= disorder : gap == 1));
    if (!is_same_pass || gap < -disorder) state.holds.clear();
    state.holds.erase(state.holds.begin(), state.holds.lower_bound(step - disorder));
    if (!follows && step != 0) return {};

    const std::int64_t stride = is_regular && concurrent_steps_ == 1 ? gap : 1;
    std::vector<std::int64_t> claimed;
    for (std::int64_t k = std::min(steps_ahead_, (order.schedule().steps() - 1 - step) / stride);
         k > 0 && state.holds.try_emplace(step + k * stride, std::in_place).second; --k) {
      claimed.push_back(step + k * stride);
    }
    std::ranges::reverse(claimed);
    return claimed;
  }

  const Prefetcher& prefetcher_;
  std::int64_t concurrent_steps_;
  std::int64_t steps_ahead_;
  ForkedAnew<State> state_;
};

/// Holds the windows that are being read and the next: those of Shuffle::blocks, or else stretches
/// of the files' order. A thread of the pool verifies each as it arrives.
class WindowHolder final : public ReadAhead {
 public:
  WindowHolder(const Prefetcher& prefetcher, const LoaderOptions& options)
      : prefetcher_(prefetcher),
        concurrent_steps_(std::max(options.threads, 1)),
        stretch_samples_(prefetcher.stretch_samples()) {}

  void before(const EpochOrder& order, std::int64_t step) override {
    // Threads may be this many batches apart, and a worker may make every n-th batch.
    constexpr std::int64_t kNearBatches = 64;
    const Windows windows{order, dynamic_cast<const BlockOrder*>(&order.order()), stretch_samples_};
    const Interval batch = order.order().batch(order.schedule(), step);
    const Interval current = windows.at(batch.first);
    State& state = state_.get();
    // Other threads wait here meanwhile, or they would read these samples one by one.
    const std::unique_lock lock = lock_state(state);
    const bool is_same_pass = std::exchange(state.pass, id_of(order)) == id_of(order);
    const std::int64_t moved = std::abs(batch.first - std::exchange(state.position, batch.first));
    const bool follows = is_same_pass && (moved - current.size()) / kNearBatches <= batch.size();
    if (!follows || (step == 0 && !state.holds.contains(current.end))) {
      state.holds.clear();
      state.held_end = 0;
      // A worker's first batch would cost a store more requests than its whole window does.
      if (step != 0 && (is_same_pass || !is_remote_)) return;
    }
    Interval last = windows.at(batch.end - 1);
    for (int i = 0; i < windows.ahead() && last.end < windows.end(); ++i)
      last = windows.at(last.end);
    std::vector<std::weak_ptr<const Hold>> started;
    for (std::int64_t next = std::max(state.held_end, current.first); next < last.end;) {
      const Interval window = windows.at(next);
      const auto hold = std::make_shared<const Hold>(prefetcher_.hold(windows.ranges(window)));
      state.holds.emplace(window.end, hold);
      started.push_back(hold);
      state.held_end = next = window.end;
    }
    if (!started.empty()) state.verify_in_background(std::move(started));
  }

  void after(const EpochOrder& order, std::int64_t step) override {
    const Interval batch = order.order().batch(order.schedule(), step);
    State& state = state_.get();
    const std::unique_lock lock = lock_state(state);
    const std::int64_t done = batch.end - (concurrent_steps_ - 1) * 2 * batch.size();
    const bool is_last = step == order.schedule().steps() - 1 && concurrent_steps_ == 1;
    state.holds.erase(state.holds.begin(),
                      is_last ? state.holds.end() : state.holds.upper_bound(done));
  }

 private:
  struct Windows {
    const EpochOrder& order;
    const BlockOrder* blocks;  // Null for the order of the files.
    std::int64_t stretch_samples;

    int ahead() const { return blocks != nullptr ? 1 : kInOrderWindowsAhead; }
    std::int64_t end() const {
      return blocks != nullptr ? blocks->share_samples() : order.order().length();
    }
    Interval at(std::int64_t position) const {
      if (blocks != nullptr) return blocks->window_at(position);
      const std::int64_t first = position - position % stretch_samples;
      return {first, first + std::min(stretch_samples, end() - first)};
    }
    std::vector<std::pair<std::int64_t, std::int64_t>> ranges(Interval window) const {
      std::vector<std::pair<std::int64_t, std::int64_t>> all;
      for (const Interval range :
           blocks != nullptr ? blocks->ranges(window) : std::vector{window}) {
        all.emplace_back(range.first, range.end);
      }
      return all;
    }
  };

  struct State {
    std::mutex mutex;
    std::optional<PassId> pass;
    std::int64_t position = 0;
    std::int64_t held_end = 0;
    std::map<std::int64_t, std::shared_ptr<const Hold>> holds;  // By their windows' ends.
    std::deque<std::weak_ptr<const Hold>> to_verify;
    bool is_verifying = false;
    std::condition_variable verifying_ended;
    std::atomic<bool> is_closing = false;

    /// Waits for the job, since it uses the files.
    ~State() {
      is_closing = true;
      std::unique_lock lock(mutex);
      verifying_ended.wait(lock, [this] { return !is_verifying; });
    }

    /// Call it under the lock. Without a thread, the gathers verify what they need.
    void verify_in_background(std::vector<std::weak_ptr<const Hold>> started) {
      if (!is_verifying) is_verifying = run_in_background([this] { verify_all(); });
      if (is_verifying) std::ranges::move(started, std::back_inserter(to_verify));
    }

    void verify_all() noexcept {
      const CancelScope cancellation(is_closing);
      std::unique_lock lock(mutex);
      for (; !to_verify.empty() && !is_closing; to_verify.pop_front()) {
        const std::weak_ptr<const Hold> next = to_verify.front();
        lock.unlock();
        try {
          if (const auto hold = next.lock()) Fetcher::verify_held(hold->ranges());
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a gather reports it.
        }
        lock.lock();
      }
      is_verifying = false;
      verifying_ended.notify_all();
    }
  };

  /// Its holder may be waiting for a store, and the wait for it must be as easy to interrupt.
  std::unique_lock<std::mutex> lock_state(State& state) const {
    std::unique_lock lock(state.mutex, std::try_to_lock);
    if (!lock && !is_remote_) lock.lock();
    for (; !lock; std::ignore = lock.try_lock()) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      heed_interruptions();
    }
    return lock;
  }

  const Prefetcher& prefetcher_;
  bool is_remote_ = prefetcher_.is_remote();
  std::int64_t concurrent_steps_;
  std::int64_t stretch_samples_;
  ForkedAnew<State> state_;
};

}  // namespace

std::unique_ptr<ReadAhead> make_holding_read_ahead(const Prefetcher& prefetcher,
                                                   const LoaderOptions& options) {
  // In file order, the batches of other ranks lie between this rank's.
  const bool reads_stretches = is_file_order(options) && options.world_size == 1;
  if (reads_stretches || options.shuffle == Shuffle::blocks) {
    return std::make_unique<WindowHolder>(prefetcher, options);
  }
  return std::make_unique<StepHolder>(prefetcher, options);
}

}  // namespace spmap::detail
