// The Loader: checking its options, making the batch of a step, and passes over an epoch, with
// batches made ahead on the pool's threads.

#include "spmap/loader.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "core/threads.hpp"
#include "dataset/prefetcher.hpp"
#include "dataset/view.hpp"
#include "loader/order.hpp"
#include "loader/position.hpp"
#include "loader/read_ahead.hpp"
#include "loader/sampler.hpp"
#include "loader/state.hpp"

namespace spmap {
namespace detail {
namespace {

constexpr std::uint64_t kDefaultRunBytes = 1 << 20;
constexpr std::int64_t kMaxLoaderThreads = 1024;
constexpr std::int64_t kMaxQueueSize = 1 << 16;
constexpr std::int64_t kHugeBatchSize = std::int64_t{1} << 31;
/// A consumer that comes back for a batch sooner than a thread could be woken has nothing else to
/// do.
constexpr std::chrono::microseconds kEagerTime{50};

void require_at_least(const char* option, std::int64_t value, std::int64_t least) {
  if (value < least) {
    fail(ErrorCode::invalid_argument, "{} must be at least {}, not {}", option, least, value);
  }
}

void require_up_to(const char* option, std::int64_t value, std::int64_t most) {
  if (value < 0 || value > most) {
    fail(ErrorCode::invalid_argument, "{} must be from 0 to {}, not {}", option, most, value);
  }
}

/// `options`, checked against the data, with the default run_samples worked out.
LoaderOptions checked_options(const Dataset& data, LoaderOptions options) {
  require_at_least("batch_size", options.batch_size, 1);
  require_at_least("world_size", options.world_size, 1);
  require_up_to("rank", options.rank, options.world_size - 1);
  require_up_to("threads", options.threads, kMaxLoaderThreads);
  require_up_to("queue_size", options.queue_size, kMaxQueueSize);
  require_at_least("run_samples", options.run_samples, 0);
  require_at_least("window_runs", options.window_runs, 1);
  if (!data.has_sample_axis()) {
    fail(ErrorCode::invalid_argument,
         "a lone rank-1 tensor has no samples to make batches of; load it whole instead");
  }
  if (!options.sample_numbers.empty() && data.contains(options.sample_numbers)) {
    fail(ErrorCode::invalid_argument, "sample_numbers needs a new name, but there is a field {}",
         in_quotes(options.sample_numbers));
  }
  if (options.shuffle == Shuffle::blocks && options.run_samples == 0) {
    options.run_samples = static_cast<std::int64_t>(
        std::max<std::uint64_t>(1, kDefaultRunBytes / mean_plain_sample_bytes(data)));
  }
  // With `within`, positions count each batch as full. A size that stands for "the whole group"
  // must not make them overflow.
  const bool draws = drawing_option(options) != nullptr;
  if (!options.within.empty() && !draws && options.batch_size > data.size()) {
    options.batch_size = std::min(options.batch_size, std::max(data.size() + 1, kHugeBatchSize));
  }
  return options;
}

void write_sample_numbers(Rows rows, Tensor& out) {
  out.layout = Layout::dense;
  out.shape = {std::ssize(rows)};
  out.indptr = {};
  out.indices = {};
  out.values.reallocate(DType::int64, rows.size());
  std::ranges::copy(rows, out.values.as_mutable<std::int64_t>().begin());
}

}  // namespace

/// Gathers the batches of a dataset, and reads ahead of them. Safe on any thread and after fork.
class BatchMaker {
 public:
  /// `options` must outlive it.
  BatchMaker(const Dataset& data, const LoaderOptions& options)
      : options_(options),
        prefetcher_(data),
        read_ahead_(make_read_ahead(prefetcher_, data.size(), options)) {
    for (const Field& field : data.fields()) {
      const auto format = options.formats.find(field.name());
      fields_.emplace_back(field,
                           format == options.formats.end() ? TensorFormat{} : format->second);
    }
  }

  /// Reuses the memory of `batch`.
  void make(const EpochOrder& order, std::int64_t step, Batch& batch) const {
    std::vector<std::int64_t> rows;
    order.rows_at(step, rows);
    if (options_.world_size == 1 && !has_begun_.load(std::memory_order_relaxed) &&
        !has_begun_.exchange(true)) {
      whole_read_ = prefetcher_.expect_whole_read();
    }
    read_ahead_->before(order, step);
    gather(rows, batch);
    read_ahead_->after(order, step);
  }

 private:
  void gather(Rows rows, Batch& batch) const {
    const bool numbered = !options_.sample_numbers.empty();
    batch.fields.resize(fields_.size() + (numbered ? 1 : 0));
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const auto& [field, format] = fields_[i];
      batch.fields[i].first = field.name();
      field.gather(rows, batch.fields[i].second, format);
    }
    if (numbered) {
      batch.fields.back().first = options_.sample_numbers;
      write_sample_numbers(rows, batch.fields.back().second);
    }
  }

  const LoaderOptions& options_;
  std::vector<std::pair<Field, TensorFormat>> fields_;
  Prefetcher prefetcher_;
  std::unique_ptr<ReadAhead> read_ahead_;
  // Only a maker that is used may change how a store is read.
  mutable std::atomic<bool> has_begun_ = false;
  mutable std::vector<std::shared_ptr<const void>> whole_read_;
};

/// What the passes of a loader are made of. Safe on any thread and after fork.
class BatchSource {
 public:
  /// `pass_data` is `data`, or the same samples read past the page cache. Single steps use it only
  /// for the full shuffle. In other orders, processes that take turns need the same stretches of
  /// the files, which only the page cache can share.
  /// The options have been checked. `sampler` may be null.
  BatchSource(const Dataset& data, Dataset pass_data, LoaderOptions options, DataIdentity identity,
              std::shared_ptr<const Sampler> sampler)
      : data_(data),
        pass_data_(std::move(pass_data)),
        identity_(identity),
        options_(std::move(options)),
        sampler_(std::move(sampler)),
        epoch_length_(make_order(data.size(), 0, options_, sampler_.get())->length()),
        maker_(options_.shuffle == Shuffle::full ? pass_data_ : data_, options_) {
    // An empty batch shows an unknown field or an impossible format now, not at the first step.
    for (const auto& [name, format] : options_.formats) data[name].gather({}, format);
  }

  /// The same with the seed and the runs of a saved state.
  std::shared_ptr<const BatchSource> restored(const LoaderState& state) const {
    LoaderOptions options = options_;
    options.seed = state.seed;
    if (options.shuffle == Shuffle::blocks && state.shuffle == Shuffle::blocks) {
      options.run_samples = state.run_samples;
      options.window_runs = state.window_runs;
    }
    return std::make_shared<const BatchSource>(
        data_, pass_data_, checked_options(data_, std::move(options)), identity_, sampler_);
  }

  const Dataset& data() const noexcept { return data_; }
  const LoaderOptions& options() const noexcept { return options_; }

  /// An error if the ranks cannot share a pass from `start`.
  std::int64_t steps_from(std::int64_t start) const {
    return Schedule(epoch_length_, start, options_).steps();
  }
  EpochOrder order(std::uint64_t epoch, std::int64_t start) const {
    return {data_.size(), epoch, start, options_, sampler_.get()};
  }

  /// An error as from steps_from().
  LoaderState state_at(std::uint64_t epoch, std::int64_t start) const {
    steps_from(start);
    const bool blocks = options_.shuffle == Shuffle::blocks;
    return {.seed = options_.seed,
            .epoch = epoch,
            .start = start,
            .shuffle = options_.shuffle,
            .samples = data_.size(),
            .world_size = options_.world_size,
            .run_samples = blocks ? options_.run_samples : 0,
            .window_runs = blocks ? options_.window_runs : 0,
            .choice = identity_.choice,
            .content = identity_.content,
            .sampler = sampler_ ? sampler_->hash() : 0,
            .batch_size = options_.within.empty() ? 0 : options_.batch_size};
  }

  const BatchMaker& maker() const noexcept { return maker_; }
  /// Null if a pass can use maker(). Without a page cache, a maker holds the samples that it has
  /// read ahead, so each pass needs its own, which frees them with it.
  std::unique_ptr<const BatchMaker> maker_for_pass() const {
    if (!Prefetcher(pass_data_).is_uncached()) return nullptr;
    return std::make_unique<const BatchMaker>(pass_data_, options_);
  }

 private:
  Dataset data_;
  Dataset pass_data_;
  DataIdentity identity_;
  LoaderOptions options_;
  std::shared_ptr<const Sampler> sampler_;
  std::int64_t epoch_length_;
  BatchMaker maker_;
};

/// The batches that the consumer has done with. The latest is reused first, since the CPU's caches
/// may still hold its memory. Safe on any thread and after fork.
class SpareBatches {
 public:
  void add(Batch batch) {
    if (batch.fields.empty()) return;
    const std::scoped_lock lock(process_mutex<SpareBatches>());
    batches_.push_back(std::move(batch));
  }

  /// An empty batch if there is none.
  Batch take() {
    const std::scoped_lock lock(process_mutex<SpareBatches>());
    if (batches_.empty()) return {};
    Batch latest = std::move(batches_.back());
    batches_.pop_back();
    return latest;
  }

  /// Only while no other thread uses it.
  void clear() noexcept { batches_.clear(); }

 private:
  std::vector<Batch> batches_;
};

}  // namespace detail

/// What a loader shares with its passes. mutex() guards all of it.
struct Loader::Shared {
  /// Replaced by restore(). A pass keeps the one that it began with.
  std::shared_ptr<const detail::BatchSource> source;
  detail::LoaderPosition position;
  /// The number and the length of the latest pass, while that is under way; otherwise 0.
  std::uint64_t pass_under_way = 0;
  std::int64_t steps_under_way = 0;

  /// One for all loaders, so that fork never leaves it locked. Hold it briefly.
  static std::mutex& mutex() { return detail::process_mutex<Shared>(); }

  std::shared_ptr<const detail::BatchSource> current_source() const {
    const std::scoped_lock lock(mutex());
    return source;
  }
};

class Loader::Pass::Impl {
 public:
  /// Call it with Shared::mutex() held if others see `shared`, and then start_threads() without.
  explicit Impl(std::shared_ptr<Shared> shared, std::int64_t first_step = 0)
      : shared_(std::move(shared)),
        source_(shared_->source),
        own_maker_(source_->maker_for_pass()),
        order_(source_->order(shared_->position.next().epoch, shared_->position.next().start)),
        pass_(shared_->position.begin()),
        next_step_(first_step) {
    shared_->pass_under_way = pass_.number;
    shared_->steps_under_way = steps();
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    stop_threads();
    const std::scoped_lock lock(Shared::mutex());
    if (shared_->pass_under_way == pass_.number) shared_->pass_under_way = 0;
  }

  /// Task i makes the batch of step `first_step + i` in slot i % slots.
  void start_threads() {
    const LoaderOptions& options = source_->options();
    const std::int64_t first_step = next_step_;
    threads_ = static_cast<int>(std::min<std::int64_t>(options.threads, steps() - first_step));
    if (threads_ == 0) return;
    slots_.resize(options.queue_size != 0 ? options.queue_size : 2 * threads_);
    const auto make = [this, first_step](std::int64_t task) {
      Batch& slot = slots_[task % std::ssize(slots_)];
      // The first tasks make all the batches that a full queue needs, so that the memory of a pass
      // does not depend on timing, and a later pass finds it in the pool.
      if (task > std::ssize(slots_)) slot = spares_.take();
      maker().make(order_, first_step + task, slot);
    };
    tasks_.emplace(threads_, make, /*consumer_works=*/false);
    tasks_->add(std::min<std::int64_t>(std::ssize(slots_), steps() - first_step));
  }

  bool next(Batch& batch) {
    if (tasks_ ? tasks_->is_orphaned() : threads_ != 0 && !is_finished_) {
      stop_threads();
      start_threads();
    }
    if (next_step_ == steps()) {
      record_position();
      return false;
    }
    const std::int64_t step = next_step_++;
    try {
      if (tasks_) {
        take_from_threads(batch);
      } else {
        maker().make(order_, step, batch);
      }
    } catch (const Error& error) {
      if (!detail::concerns_data(error)) step_back();
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      step_back();
      throw;
    }
    record_position();
    return true;
  }

 private:
  using Clock = std::chrono::steady_clock;

  const detail::BatchMaker& maker() const noexcept {
    return own_maker_ ? *own_maker_ : source_->maker();
  }
  std::int64_t steps() const noexcept { return order_.schedule().steps(); }

  /// A small batch is made in less time than a thread takes to wake. So while the consumer comes
  /// straight back for more, it works in place of one of several threads, and nobody sleeps.
  void take_from_threads(Batch& batch) {
    tasks_->set_consumer_works(threads_ > 1 && Clock::now() - last_return_ < detail::kEagerTime);
    const std::int64_t task = tasks_->finished();
    Batch& slot = slots_[task % std::ssize(slots_)];
    spares_.add(std::exchange(batch, {}));  // Before the wait, in which another task may begin.
    try {
      tasks_->finish_next();
    } catch (...) {
      if (tasks_->finished() > task) refill_slot();
      throw;
    }
    std::swap(batch, slot);
    refill_slot();
  }

  /// An outage or an interruption is no fault of the batch, so the next call tries it again.
  void step_back() {
    --next_step_;
    stop_threads();
  }

  void refill_slot() {
    if (next_step_ + tasks_->pending() < steps()) tasks_->add();
    last_return_ = Clock::now();
  }

  void stop_threads() {
    if (tasks_ && tasks_->is_orphaned()) {
      // The parent's threads may have been halfway through a batch, so the slots cannot be freed.
      [[maybe_unused]] const auto* abandoned = new std::vector<Batch>(std::move(slots_));
    }
    tasks_.reset();
    slots_.clear();
    spares_.clear();
  }

  void record_position() {
    if (is_finished_) return;
    is_finished_ = next_step_ == steps();
    if (is_finished_) {
      stop_threads();
      own_maker_.reset();
    }
    const std::scoped_lock lock(Shared::mutex());
    if (!is_finished_) {
      shared_->position.advance(pass_, order_.schedule().positions(next_step_).first);
      return;
    }
    shared_->position.finish(pass_);
    if (shared_->pass_under_way == pass_.number) shared_->pass_under_way = 0;
  }

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<const detail::BatchSource> source_;
  std::unique_ptr<const detail::BatchMaker> own_maker_;
  detail::EpochOrder order_;
  detail::LoaderPosition::Pass pass_;
  std::int64_t next_step_;
  bool is_finished_ = false;

  int threads_ = 0;
  std::vector<Batch> slots_;
  detail::SpareBatches spares_;
  std::optional<detail::OrderedTasks> tasks_;
  Clock::time_point last_return_;
};

Loader::Pass::Pass(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Loader::Pass::Pass(Pass&&) noexcept = default;
Loader::Pass& Loader::Pass::operator=(Pass&&) noexcept = default;
Loader::Pass::~Pass() = default;

bool Loader::Pass::next(Batch& batch) { return impl_ && impl_->next(batch); }

Loader::Loader(const Dataset& data, LoaderOptions options) {
  const Dataset batched = options.fields.empty() ? data : data.select(options.fields);
  options = detail::checked_options(batched, std::move(options));
  auto sampler = detail::make_sampler(data, options);
  // The sampler has a copy of its own, and the caller's array may be gone by the first batch.
  if (std::holds_alternative<Array>(options.weights)) options.weights = Array();
  const auto source = std::make_shared<const detail::BatchSource>(
      batched, detail::reopen_direct_if_past_ram(batched).value_or(batched), std::move(options),
      detail::identity_of(batched), std::move(sampler));
  const LoaderState first = source->state_at(source->options().epoch, source->options().start);
  shared_ = std::make_shared<Shared>(Shared{source, detail::LoaderPosition(first)});
}

Loader::Pass Loader::start_pass() {
  std::unique_lock lock(Shared::mutex());
  auto pass = std::make_unique<Pass::Impl>(shared_);
  lock.unlock();
  pass->start_threads();
  return Pass(std::move(pass));
}

std::int64_t Loader::size() const {
  const std::scoped_lock lock(Shared::mutex());
  if (shared_->pass_under_way != 0) return shared_->steps_under_way;
  return shared_->source->steps_from(shared_->position.next().start);
}

void Loader::set_epoch(std::uint64_t epoch) {
  const std::scoped_lock lock(Shared::mutex());
  shared_->position.set_epoch(epoch);
}

LoaderState Loader::state() const {
  const std::scoped_lock lock(Shared::mutex());
  return shared_->position.state();
}

void Loader::restore(const LoaderState& state) {
  // Destroying a source takes other locks, so this reference outlives the lock below.
  const auto old_source = shared_->current_source();
  if (state.start != 0) {
    detail::require_same_order(state, this->state(),
                               detail::ViewAccess::view(old_source->data()).has_all_rows());
  }
  auto source = old_source->restored(state);
  const LoaderState restored = source->state_at(state.epoch, state.start);

  const std::scoped_lock lock(Shared::mutex());
  shared_->source = std::move(source);
  shared_->position.restore(restored);
  shared_->pass_under_way = 0;
}

std::int64_t Loader::steps_from(std::int64_t start) const {
  return shared_->current_source()->steps_from(start);
}

std::vector<std::int64_t> Loader::rows_at(std::uint64_t epoch, std::int64_t start,
                                          std::int64_t step) const {
  std::vector<std::int64_t> rows;
  shared_->current_source()->order(epoch, start).rows_at(step, rows);
  return rows;
}

Batch Loader::batch_at(std::uint64_t epoch, std::int64_t start, std::int64_t step) const {
  const auto source = shared_->current_source();
  Batch batch;
  source->maker().make(source->order(epoch, start), step, batch);
  return batch;
}

Loader::Pass Loader::pass_at(std::uint64_t epoch, std::int64_t start, std::int64_t step) const {
  const auto source = shared_->current_source();
  detail::require_up_to("step", step, source->steps_from(start));
  // The pass moves a position of its own, which nobody else sees, so it needs no lock to begin.
  const detail::LoaderPosition position(source->state_at(epoch, start));
  auto pass =
      std::make_unique<Pass::Impl>(std::make_shared<Shared>(Shared{source, position}), step);
  pass->start_threads();
  return Pass(std::move(pass));
}

}  // namespace spmap
