#pragma once

// Which samples a rank gets at each step of an epoch; format/ORDER.md freezes the result. An Order
// gives the sample at each position of the epoch, and a Schedule cuts the positions into batches.
// Every object here is immutable, and so safe on any thread.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/permutation.hpp"
#include "spmap/loader.hpp"

namespace spmap::detail {

class Sampler;

/// Positions or samples from `first` to `end`.
struct Interval {
  std::int64_t first = 0;
  std::int64_t end = 0;

  std::int64_t size() const noexcept { return end - first; }
};

/// Cuts the positions of an epoch, from `start` on, into steps, and each step into one batch for
/// each rank.
class Schedule {
 public:
  /// An error if the ranks cannot all have the same number of non-empty batches.
  Schedule(std::int64_t length, std::int64_t start, const LoaderOptions& options);

  std::int64_t steps() const noexcept { return steps_; }
  /// The positions that all ranks together get in a step.
  Interval positions(std::int64_t step) const noexcept;
  /// The part of them that is this rank's batch.
  Interval batch(std::int64_t step) const noexcept;
  /// The same batch, counted among the samples that this rank gets in the whole epoch.
  Interval batch_in_share(std::int64_t step) const noexcept;

 private:
  std::int64_t first_position(std::int64_t step) const noexcept;

  std::int64_t start_;
  std::int64_t rank_;
  std::int64_t world_size_;
  std::int64_t step_samples_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t last_step_start_ = 0;
  std::int64_t end_ = 0;
};

/// The samples of one epoch. To add a way of sampling, implement this and add it to make_order().
class Order {
 public:
  virtual ~Order() = default;

  /// The positions of all ranks together. It is the same in every epoch.
  virtual std::int64_t length() const noexcept = 0;
  /// The positions, as fill() counts them, of this rank's batch in a step.
  virtual Interval batch(const Schedule& schedule, std::int64_t step) const noexcept {
    return schedule.batch(step);
  }
  /// Replaces the content of `rows` by the samples at the positions of a batch. With `within`, some
  /// positions may have none.
  virtual void fill(Interval positions, std::vector<std::int64_t>& rows) const = 0;
};

/// Whether each position has the sample of that number.
inline bool is_file_order(const LoaderOptions& options) noexcept {
  return options.shuffle == Shuffle::none && options.within.empty();
}

/// The order that the options ask for. Their run_samples must not be 0 for Shuffle::blocks.
/// `sampler` is what make_sampler() gave for them, and must outlive the order.
std::unique_ptr<const Order> make_order(std::int64_t samples, std::uint64_t epoch,
                                        const LoaderOptions& options, const Sampler* sampler);

/// Shuffle::blocks, on one rank. The permuted runs form a sequence, of which the rank has a share.
/// The share is cut into windows, and each window is shuffled. Positions count from the start of
/// the share.
class BlockOrder final : public Order {
 public:
  /// `samples` and the options' run_samples and window_runs are at least 1.
  BlockOrder(std::int64_t samples, std::uint64_t epoch, const LoaderOptions& options);

  std::int64_t length() const noexcept override { return samples_; }
  Interval batch(const Schedule& schedule, std::int64_t step) const noexcept override {
    return schedule.batch_in_share(step);
  }
  void fill(Interval positions, std::vector<std::int64_t>& rows) const override;

  std::int64_t share_samples() const noexcept { return share_.size(); }
  /// The positions of the window that holds `position`.
  Interval window_at(std::int64_t position) const noexcept;
  /// The ranges of samples that lie at these positions before the windows are shuffled.
  std::vector<Interval> ranges(Interval positions) const;

 private:
  void fill_in_window(Interval window, std::int64_t first_position,
                      std::span<std::int64_t> out) const;
  /// The run in this slot of the sequence.
  std::int64_t run_in(std::int64_t slot) const;
  std::int64_t sample_of(std::int64_t run, std::int64_t offset) const noexcept;

  std::int64_t samples_;
  std::uint64_t seed_;
  std::uint64_t epoch_;
  std::int64_t run_samples_;
  std::int64_t whole_runs_;
  Permutation runs_;
  std::int64_t shift_;
  Interval share_;
  std::int64_t windows_;
};

/// One rank's batches in one pass: an epoch's order, cut by a schedule from `start` on.
class EpochOrder {
 public:
  EpochOrder(std::int64_t samples, std::uint64_t epoch, std::int64_t start,
             const LoaderOptions& options, const Sampler* sampler = nullptr)
      : epoch_(epoch),
        order_(make_order(samples, epoch, options, sampler)),
        schedule_(order_->length(), start, options) {}

  std::uint64_t epoch() const noexcept { return epoch_; }
  const Order& order() const noexcept { return *order_; }
  const Schedule& schedule() const noexcept { return schedule_; }

  /// Replaces the content of `rows`. An error unless the schedule has this step.
  void rows_at(std::int64_t step, std::vector<std::int64_t>& rows) const;

 private:
  std::uint64_t epoch_;
  std::unique_ptr<const Order> order_;
  Schedule schedule_;
};

}  // namespace spmap::detail
