#include "loader/read_ahead.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "core/threads.hpp"

namespace spmap::detail {
namespace {

constexpr double kInOrderFetchBytes = 4 << 20;
/// Enough reads in flight to keep a solid-state disk busy.
constexpr std::int64_t kSamplesAhead = 256;
/// A few times what a disk reads in order in the time of one random sample. So a pass that stops
/// early has wasted little, and one that goes on soon stops waiting for single samples.
constexpr double kSweepBytesPerSample = 256 << 10;
constexpr double kMaxSweepBytesPerStep = 64 << 20;

/// How many of `samples`, which take `size_bytes` in the files, take `bytes`; from 1 to all.
std::int64_t samples_in(double bytes, std::int64_t samples, double size_bytes) {
  if (bytes >= size_bytes) return samples;
  return std::max<std::int64_t>(
      1, static_cast<std::int64_t>(bytes / size_bytes * static_cast<double>(samples)));
}

/// For the order of the files. While the data is cold, every few steps ask for the next megabytes.
class SequentialReadAhead final : public ReadAhead {
 public:
  SequentialReadAhead(const Prefetcher& prefetcher, std::int64_t samples)
      : prefetcher_(prefetcher),
        fetch_samples_(samples_in(kInOrderFetchBytes, samples,
                                  static_cast<double>(prefetcher.size_bytes()))) {}

  void before(const EpochOrder& order, std::int64_t step) override {
    if (!prefetcher_.is_cold()) return;
    const Schedule& schedule = order.schedule();
    const std::int64_t stride =
        std::max<std::int64_t>(1, fetch_samples_ / schedule.positions(0).size());
    const std::int64_t last_step = std::min(step + 2 * stride, schedule.steps()) - 1;
    if (step % stride != 0 || last_step <= step) return;
    prefetcher_.fetch(schedule.batch(step + 1).first, schedule.batch(last_step).end);
  }

 private:
  const Prefetcher& prefetcher_;
  std::int64_t fetch_samples_;
};

/// For any order that scatters its samples. While the data is cold, each step asks for the samples
/// of a later one. Data that fits in memory is also swept: read whole in file order, a stretch with
/// each batch, which is far quicker than reading it sample by sample.
class ScatteredReadAhead final : public ReadAhead {
 public:
  ScatteredReadAhead(const Prefetcher& prefetcher, std::int64_t samples,
                     std::int64_t concurrent_steps)
      : prefetcher_(prefetcher),
        samples_(samples),
        size_bytes_(static_cast<double>(prefetcher.size_bytes())),
        concurrent_steps_(concurrent_steps) {}

  void before(const EpochOrder& order, std::int64_t step) override {
    if (prefetcher_.is_cold()) {
      consider_sweep(order, step);
      fetch_later_batch(order, step);
    }
    if (samples_to_sweep_.load() > 0) advance_sweep(order.schedule().batch(step).size());
  }

 private:
  void fetch_later_batch(const EpochOrder& order, std::int64_t step) const {
    const Schedule& schedule = order.schedule();
    const std::int64_t ahead = step + concurrent_steps_ + kSamplesAhead / schedule.batch(0).size();
    if (ahead >= schedule.steps()) return;
    std::vector<std::int64_t> rows;
    order.rows_at(ahead, rows);
    prefetcher_.fetch_rows(rows);
  }

  /// Decides once in each epoch whether enough of it remains for a sweep to pay.
  void consider_sweep(const EpochOrder& order, std::int64_t step) {
    if (epoch_after_sweep_.exchange(order.epoch() + 1) == order.epoch() + 1) return;
    const Schedule& schedule = order.schedule();
    const double samples_to_come = static_cast<double>(schedule.steps() - step) *
                                   static_cast<double>(schedule.batch(step).size());
    const bool pays = samples_to_come * kSweepBytesPerSample >= size_bytes_;
    if (pays && prefetcher_.fits_in_memory()) samples_to_sweep_ = samples_;
  }

  void advance_sweep(std::int64_t batch_samples) {
    const double bytes =
        std::min(static_cast<double>(batch_samples) * kSweepBytesPerSample, kMaxSweepBytesPerStep);
    const std::int64_t stretch = samples_in(bytes, samples_, size_bytes_);
    const std::int64_t left = samples_to_sweep_.fetch_sub(stretch);
    if (left <= 0) return;
    const std::int64_t first = samples_ - left;
    prefetcher_.fetch(first, first + std::min(stretch, left));
  }

  const Prefetcher& prefetcher_;
  std::int64_t samples_;
  double size_bytes_;
  std::int64_t concurrent_steps_;
  std::atomic<std::uint64_t> epoch_after_sweep_{0};
  std::atomic<std::int64_t> samples_to_sweep_{0};
};

/// For Shuffle::blocks. Keeps the window that is being read and the next one in memory, and no
/// others. Fetching, mapping and verifying a window cost as much processor time as gathering it, so
/// a thread of the pool does that.
class WindowReadAhead final : public ReadAhead {
 public:
  WindowReadAhead(const Prefetcher& prefetcher, std::int64_t samples, std::int64_t concurrent_steps,
                  const LoaderOptions& options)
      : prefetcher_(prefetcher),
        concurrent_steps_(concurrent_steps),
        keeps_everything_(samples / options.run_samples / 2 < options.window_runs) {}

  /// Waits for the exchanges, since they use the prefetcher.
  ~WindowReadAhead() override {
    if (latest_.is_running_here()) latest_.prepared.wait();
  }

  void before(const EpochOrder& order, std::int64_t step) override {
    const auto& blocks = dynamic_cast<const BlockOrder&>(order.order());
    const Interval batch = blocks.batch(order.schedule(), step);
    if (step == 0) {
      const Interval window = blocks.window_at(batch.first);
      start_exchange(blocks, {}, window);
      wait_until_fetched(window);
      // A pass may resume just before the end of a window.
      if (window.end < batch.end) start_exchange(blocks, {}, blocks.window_at(window.end));
    }
    // A page that is touched before it was asked for would be read by itself, with its
    // surroundings.
    wait_until_fetched(blocks.window_at(batch.end - 1));
  }

  void after(const EpochOrder& order, std::int64_t step) override {
    const auto& blocks = dynamic_cast<const BlockOrder&>(order.order());
    const Interval batch = blocks.batch(order.schedule(), step);
    for (Interval window = blocks.window_at(batch.first);; window = blocks.window_at(window.end)) {
      const bool is_last_of_batch = window.end >= batch.end;
      // The batch with this position exchanges the window before for the window after. It lies far
      // enough inside that no other thread should still be reading from the window before.
      const std::int64_t turn =
          window.first + std::min((concurrent_steps_ - 1) * 2 * batch.size(), window.size() / 4);
      if (turn < batch.end && (turn >= batch.first || step == 0)) {
        const bool has_next = is_last_of_batch && window.end < blocks.share_samples();
        start_exchange(blocks, window.first > 0 ? blocks.window_at(window.first - 1) : Interval{},
                       has_next ? blocks.window_at(window.end) : Interval{});
      }
      if (!is_last_of_batch) continue;
      if (step == order.schedule().steps() - 1) start_exchange(blocks, window, {});
      return;
    }
  }

 private:
  /// Releasing one window and fetching another, in the background. Each waits for the one before.
  struct Exchange {
    std::int64_t window_end = 0;
    std::shared_future<void> fetched{};
    /// Ready once the window is also mapped and verified. No batch waits for that, since a gather
    /// does what is missing.
    std::shared_future<void> prepared{};
    std::uint64_t started_at_fork_depth = 0;

    /// A forked child must not wait for what its parent started.
    bool is_running_here() const {
      return fetched.valid() && started_at_fork_depth == fork_depth();
    }
  };

  /// Either window may be empty.
  void start_exchange(const BlockOrder& blocks, Interval to_release, Interval to_fetch) {
    if (keeps_everything_) to_release = {};
    if (to_release.size() == 0 && to_fetch.size() == 0) return;
    // These are only hints, so nobody reads an exception from the futures.
    const auto fetch =
        std::make_shared<std::packaged_task<void()>>([this, blocks, to_release, to_fetch] {
          exchange_ranges(blocks.ranges(to_release), blocks.ranges(to_fetch));
        });
    const auto prepare = std::make_shared<std::packaged_task<void()>>([this, blocks, to_fetch] {
      for (const Interval range : blocks.ranges(to_fetch)) {
        prefetcher_.prepare(range.first, range.end);
      }
    });
    Exchange exchange{to_fetch.end, fetch->get_future(), prepare->get_future(), fork_depth()};
    std::unique_lock lock(process_mutex<WindowReadAhead>());
    const Exchange earlier = std::exchange(latest_, std::move(exchange));
    lock.unlock();
    const auto job = [earlier, fetch, prepare] {
      if (earlier.is_running_here()) earlier.prepared.wait();
      (*fetch)();
      (*prepare)();
    };
    if (!run_in_background(job)) job();
  }

  /// Waits only if the latest exchange is the one that fetches `window`.
  void wait_until_fetched(Interval window) const {
    std::unique_lock lock(process_mutex<WindowReadAhead>());
    if (latest_.window_end != window.end || !latest_.is_running_here()) return;
    const std::shared_future<void> fetched = latest_.fetched;
    lock.unlock();
    fetched.wait();
  }

  void exchange_ranges(const std::vector<Interval>& released,
                       const std::vector<Interval>& fetched) const {
    // The disk's queue must not run empty, neither while a range waits for the pointers that say
    // where it lies, nor while a whole window is released.
    for (const Interval range : fetched) prefetcher_.fetch_pointers(range.first, range.end);
    const bool evict = !released.empty() && !prefetcher_.fits_in_memory();
    for (std::size_t i = 0; i < std::max(released.size(), fetched.size()); ++i) {
      if (i < released.size()) prefetcher_.release(released[i].first, released[i].end, evict);
      if (i < fetched.size()) prefetcher_.fetch(fetched[i].first, fetched[i].end);
    }
  }

  const Prefetcher& prefetcher_;
  std::int64_t concurrent_steps_;
  /// All the data is no more than two windows, so nothing need be released.
  bool keeps_everything_;
  Exchange latest_;  // Guarded by process_mutex<WindowReadAhead>().
};

}  // namespace

std::unique_ptr<ReadAhead> make_read_ahead(const Prefetcher& prefetcher, std::int64_t samples,
                                           const LoaderOptions& options) {
  if (prefetcher.is_uncached()) return make_holding_read_ahead(prefetcher, options);
  const std::int64_t concurrent_steps = std::max(options.threads, 1);
  if (is_file_order(options)) return std::make_unique<SequentialReadAhead>(prefetcher, samples);
  if (options.shuffle == Shuffle::blocks) {
    return std::make_unique<WindowReadAhead>(prefetcher, samples, concurrent_steps, options);
  }
  return std::make_unique<ScatteredReadAhead>(prefetcher, samples, concurrent_steps);
}

}  // namespace spmap::detail
