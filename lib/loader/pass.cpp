#include <algorithm>
#include <utility>

#include "core/threads.hpp"
#include "loader/batch_queue.hpp"
#include "loader/loader_shared.hpp"

namespace spmap {

class Loader::Pass::Impl {
 public:
  Impl(std::shared_ptr<Shared> shared, const Shared& before)
      : shared_(std::move(shared)),
        source_(before.source),
        order_(source_->order(before.next.epoch, before.next.start)) {
    start_threads();
    const std::scoped_lock lock(Shared::mutex());
    number_ = ++shared_->latest_pass;
    shared_->reached = before.next;
    shared_->next_is_chosen = false;
    shared_->steps_under_way = steps();
    // A rank that only peeks must not get an epoch ahead of the others.
    if (source_->options().world_size == 1) shared_->next = {order_.epoch() + 1, 0};
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    forget_threads_of_parent();
    const std::scoped_lock lock(Shared::mutex());
    if (shared_->latest_pass == number_) shared_->steps_under_way.reset();
  }

  bool next(Batch& batch) {
    if (forget_threads_of_parent()) start_threads();
    const bool has_batch = next_step_ < steps();
    if (has_batch) {
      const std::int64_t step = next_step_++;
      if (queue_) {
        queue_->take(batch);
      } else {
        source_->make(order_, step, batch);
      }
    }
    if (next_step_ == steps()) queue_.reset();
    record_position();
    return has_batch;
  }

 private:
  std::int64_t steps() const noexcept { return order_.schedule().steps(); }

  void start_threads() {
    const LoaderOptions& options = source_->options();
    const auto threads =
        static_cast<int>(std::min<std::int64_t>(options.threads, steps() - next_step_));
    if (threads == 0) return;
    fork_depth_ = detail::fork_depth();
    queue_ = std::make_unique<detail::BatchQueue>(
        [this](std::int64_t step, Batch& batch) { source_->make(order_, step, batch); },
        detail::Interval{next_step_, steps()}, threads,
        options.queue_size != 0 ? options.queue_size : 2 * threads);
  }

  /// A forked child has the queue but not its threads, which may have held its lock or been halfway
  /// through a batch. So the queue can be neither used nor destroyed.
  bool forget_threads_of_parent() {
    if (!queue_ || fork_depth_ == detail::fork_depth()) return false;
    [[maybe_unused]] const detail::BatchQueue* abandoned = queue_.release();
    return true;
  }

  void record_position() {
    const std::scoped_lock lock(Shared::mutex());
    if (shared_->latest_pass != number_ || !shared_->steps_under_way) return;
    if (next_step_ < steps()) {
      shared_->reached = {order_.epoch(), order_.schedule().positions(next_step_).first};
      return;
    }
    if (!shared_->next_is_chosen) shared_->next = {order_.epoch() + 1, 0};
    shared_->reached = shared_->next;
    shared_->steps_under_way.reset();
  }

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<const detail::BatchSource> source_;
  detail::EpochOrder order_;
  std::uint64_t number_ = 0;
  std::int64_t next_step_ = 0;
  std::uint64_t fork_depth_ = 0;
  std::unique_ptr<detail::BatchQueue> queue_;  // Last, so that its threads stop first.
};

Loader::Pass::Pass(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Loader::Pass::Pass(Pass&&) noexcept = default;
Loader::Pass& Loader::Pass::operator=(Pass&&) noexcept = default;
Loader::Pass::~Pass() = default;

bool Loader::Pass::next(Batch& batch) { return impl_ && impl_->next(batch); }

Loader::Pass Loader::start_pass() {
  return Pass(std::make_unique<Pass::Impl>(shared_, shared_->snapshot()));
}

}  // namespace spmap
