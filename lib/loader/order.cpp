#include "loader/order.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/fail.hpp"
#include "loader/sampler.hpp"

namespace spmap::detail {
namespace {

// The permutations that Shuffle::blocks uses; see format/ORDER.md.
constexpr std::uint64_t kRunStream = 1;
constexpr std::uint64_t kShiftStream = 2;
constexpr std::uint64_t kFirstWindowStream = std::uint64_t{1} << 63;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

/// When `total` things are dealt in turn to `hands` hands, how many go to those before `hand`.
constexpr std::int64_t dealt_before(std::int64_t total, std::int64_t hands, std::int64_t hand) {
  return total / hands * hand + (total % hands < hand ? total % hands : hand);
}

/// Shuffle::none.
class FileOrder final : public Order {
 public:
  explicit FileOrder(std::int64_t samples) : samples_(samples) {}

  std::int64_t length() const noexcept override { return samples_; }
  void fill(Interval positions, std::vector<std::int64_t>& rows) const override {
    rows.resize(positions.size());
    std::iota(rows.begin(), rows.end(), positions.first);
  }

 private:
  std::int64_t samples_;
};

/// Shuffle::full.
class PermutedOrder final : public Order {
 public:
  PermutedOrder(std::int64_t samples, std::uint64_t seed, std::uint64_t epoch)
      : samples_(samples), permutation_(samples, seed, epoch) {}

  std::int64_t length() const noexcept override { return samples_; }
  void fill(Interval positions, std::vector<std::int64_t>& rows) const override {
    rows.resize(positions.size());
    permutation_.fill(positions.first, rows);
  }

 private:
  std::int64_t samples_;
  Permutation permutation_;
};

/// `weights`, `balance` and `within`.
class SampledOrder final : public Order {
 public:
  SampledOrder(const Sampler& sampler, std::uint64_t seed, std::uint64_t epoch)
      : sampler_(sampler), seed_(seed), epoch_(epoch) {}

  std::int64_t length() const noexcept override { return sampler_.length(); }
  void fill(Interval positions, std::vector<std::int64_t>& rows) const override {
    sampler_.fill(seed_, epoch_, positions, rows);
  }

 private:
  const Sampler& sampler_;
  std::uint64_t seed_;
  std::uint64_t epoch_;
};

}  // namespace

Schedule::Schedule(std::int64_t length, std::int64_t start, const LoaderOptions& options)
    : start_(start), rank_(options.rank), world_size_(options.world_size) {
  if (start < 0 || start > length) {
    fail(ErrorCode::invalid_argument, "start must be from 0 to the {} samples of an epoch, not {}",
         length, start);
  }
  if (__builtin_mul_overflow(options.batch_size, world_size_, &step_samples_)) {
    step_samples_ = std::numeric_limits<std::int64_t>::max();
  }
  if (!options.within.empty() && start % step_samples_ != 0) {
    fail(ErrorCode::invalid_argument,
         "with within, start counts each batch as full, so it must be a multiple of batch_size "
         "times world_size, {}, not {}",
         step_samples_, start);
  }
  const std::int64_t full_steps = (length - start) / step_samples_;
  const std::int64_t tail = (length - start) % step_samples_;
  if (tail == 0 || options.drop_last) {
    steps_ = full_steps;
    end_ = length - tail;
    last_step_start_ = end_ - step_samples_;
    return;
  }
  steps_ = full_steps + 1;
  end_ = length;
  if (tail >= world_size_) {
    last_step_start_ = end_ - tail;
  } else if (full_steps > 0 && options.batch_size > 1) {
    // The tail has too few samples for the ranks, so it takes some from the step before.
    last_step_start_ = end_ - (step_samples_ + tail) / 2;
  } else {
    fail(ErrorCode::invalid_argument,
         "{} samples cannot give {} ranks the same number of non-empty batches with batch_size {}; "
         "set drop_last to leave out the last {}",
         length - start, world_size_, options.batch_size, tail);
  }
}

std::int64_t Schedule::first_position(std::int64_t step) const noexcept {
  if (step == steps_) return end_;
  return step == steps_ - 1 ? last_step_start_ : start_ + step * step_samples_;
}

Interval Schedule::positions(std::int64_t step) const noexcept {
  return {first_position(step), first_position(step + 1)};
}

Interval Schedule::batch(std::int64_t step) const noexcept {
  const Interval all = positions(step);
  const auto begin_of = [&](std::int64_t rank) {
    return all.first +
           (dealt_before(all.end, world_size_, rank) - dealt_before(all.first, world_size_, rank));
  };
  return {begin_of(rank_), begin_of(rank_ + 1)};
}

Interval Schedule::batch_in_share(std::int64_t step) const noexcept {
  const Interval all = positions(step);
  const auto had_before = [&](std::int64_t position) {
    return position / world_size_ + (position % world_size_ > rank_ ? 1 : 0);
  };
  return {had_before(all.first), had_before(all.end)};
}

std::unique_ptr<const Order> make_order(std::int64_t samples, std::uint64_t epoch,
                                        const LoaderOptions& options, const Sampler* sampler) {
  if (sampler != nullptr) return std::make_unique<SampledOrder>(*sampler, options.seed, epoch);
  // A Permutation cannot be asked for anything if it is empty.
  switch (samples == 0 ? Shuffle::none : options.shuffle) {
    case Shuffle::full:
      return std::make_unique<PermutedOrder>(samples, options.seed, epoch);
    case Shuffle::blocks:
      return std::make_unique<BlockOrder>(samples, epoch, options);
    case Shuffle::none:
      break;
  }
  return std::make_unique<FileOrder>(samples);
}

BlockOrder::BlockOrder(std::int64_t samples, std::uint64_t epoch, const LoaderOptions& options)
    : samples_(samples),
      seed_(options.seed),
      epoch_(epoch),
      run_samples_(options.run_samples),
      whole_runs_(samples / run_samples_),
      runs_(whole_runs_, seed_, epoch, kRunStream),
      shift_(Permutation(samples, seed_, epoch, kShiftStream).at(0)),
      share_{dealt_before(samples, options.world_size, options.rank),
             dealt_before(samples, options.world_size, options.rank + 1)},
      windows_(divide_up(divide_up(share_.size(), run_samples_), options.window_runs)) {}

Interval BlockOrder::window_at(std::int64_t position) const noexcept {
  // Windows differ by one sample at most: a short last one would end the epoch on a few runs.
  const std::int64_t size = share_.size() / windows_;
  const std::int64_t larger = share_.size() % windows_;
  const std::int64_t window =
      position < larger * size + larger ? position / (size + 1) : (position - larger) / size;
  return {dealt_before(share_.size(), windows_, window),
          dealt_before(share_.size(), windows_, window + 1)};
}

std::int64_t BlockOrder::run_in(std::int64_t slot) const {
  return slot < whole_runs_ ? runs_.at(slot) : slot;
}

std::int64_t BlockOrder::sample_of(std::int64_t run, std::int64_t offset) const noexcept {
  const std::int64_t wrapped = run * run_samples_ + offset - (samples_ - shift_);
  return wrapped < 0 ? wrapped + samples_ : wrapped;
}

void BlockOrder::fill(Interval positions, std::vector<std::int64_t>& rows) const {
  rows.resize(positions.size());
  std::int64_t first_position = positions.first;
  for (std::span out(rows); !out.empty();) {
    const Interval window = window_at(first_position);
    const std::int64_t count = std::min<std::int64_t>(std::ssize(out), window.end - first_position);
    fill_in_window(window, first_position, out.first(count));
    out = out.subspan(count);
    first_position += count;
  }
}

void BlockOrder::fill_in_window(Interval window, std::int64_t first_position,
                                std::span<std::int64_t> out) const {
  const std::int64_t begin = share_.first + window.first;
  Permutation(window.size(), seed_, epoch_, kFirstWindowStream + begin)
      .fill(first_position - window.first, out);

  const std::int64_t first_slot = begin / run_samples_;
  const std::int64_t slots = (begin + window.size() - 1) / run_samples_ + 1 - first_slot;
  // A table of the window's runs pays unless it is far larger than the batch.
  std::vector<std::int64_t> table;
  if (slots <= 256 + 8 * std::ssize(out)) {
    table.resize(slots, whole_runs_);
    runs_.fill(first_slot, std::span(table).first(std::min(slots, whole_runs_ - first_slot)));
  }
  for (std::int64_t& value : out) {
    const std::int64_t slot = (begin + value) / run_samples_;
    const std::int64_t offset = (begin + value) % run_samples_;
    value = sample_of(table.empty() ? run_in(slot) : table[slot - first_slot], offset);
  }
}

std::vector<Interval> BlockOrder::ranges(Interval positions) const {
  std::vector<Interval> found;
  const std::int64_t end = share_.first + positions.end;
  for (std::int64_t at = share_.first + positions.first; at < end;) {
    const std::int64_t offset = at % run_samples_;
    const std::int64_t first = sample_of(run_in(at / run_samples_), offset);
    const std::int64_t count = std::min({run_samples_ - offset, end - at, samples_ - first});
    found.push_back({first, first + count});
    at += count;
  }
  return found;
}

void EpochOrder::rows_at(std::int64_t step, std::vector<std::int64_t>& rows) const {
  if (step < 0 || step >= schedule_.steps()) {
    fail(ErrorCode::out_of_range, "step {} is outside a pass of {} batches", step,
         schedule_.steps());
  }
  order_->fill(order_->batch(schedule_, step), rows);
}

}  // namespace spmap::detail
