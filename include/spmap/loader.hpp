#pragma once

/// \file
/// Batches for training: shuffled, shared between ranks, made ahead on threads, and resumable.

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "spmap/dataset.hpp"

namespace spmap {

/// The order in which a Loader gives the samples. For a seed and an epoch it never changes;
/// format/ORDER.md specifies it.
enum class Shuffle : std::uint8_t {
  /// The dataset's own order.
  none,
  /// A uniform pseudo-random order, in O(1) memory.
  full,
  /// For data far larger than RAM: runs of samples are permuted and dealt to the ranks, and the
  /// samples are shuffled within a window of runs.
  blocks,
};

/// Options of a Loader.
struct LoaderOptions {
  /// The weights of the samples: none, a field's name, or an Array with a number for each sample.
  struct Weights : std::variant<std::monostate, std::string, Array> {
    using variant::variant;
    /// Takes a string literal as a field's name, though it could also make an Array of characters.
    Weights(const char* field) : variant(std::string(field)) {}
  };

  /// The most samples in one rank's batch.
  std::int64_t batch_size = 32;
  /// The order of the samples.
  Shuffle shuffle = Shuffle::none;
  /// With the epoch, it fixes the order. All ranks must have the same.
  std::uint64_t seed = 0;
  /// The first epoch.
  std::uint64_t epoch = 0;
  /// The samples of the first epoch that all ranks together have already had. With `within`, a
  /// short batch counts as full.
  std::int64_t start = 0;
  /// Leave out the samples that do not fill a batch on every rank.
  bool drop_last = false;
  /// This process's number among the ranks, from 0.
  int rank = 0;
  /// The number of ranks: the processes that share each epoch.
  int world_size = 1;
  /// By field name, the layout, type, order of axes and padding in which the field comes.
  std::map<std::string, TensorFormat> formats{};
  /// If not empty, batches have a dense int64 field of this name with their samples' numbers.
  std::string sample_numbers{};
  /// The number of background threads; with 0, a batch is made when it is asked for. The order is
  /// the same.
  int threads = 0;
  /// The most batches that wait to be taken; 0 means two for each thread.
  int queue_size = 0;
  /// The consecutive samples in one run of Shuffle::blocks; 0 means those in 1 MiB of plain data.
  std::int64_t run_samples = 0;
  /// The runs within which Shuffle::blocks shuffles the samples. Two such windows are in memory at
  /// a time.
  std::int64_t window_runs = 128;

  /// A field's name, or a number for each sample. Samples are drawn with replacement, in
  /// proportion to it. It needs Shuffle::full. The Loader keeps no reference to an array.
  Weights weights{};
  /// A field of categories, integers or strings. Each of its values is drawn equally often. It
  /// needs Shuffle::full, and excludes `weights`. With category names, -1 is never drawn.
  std::string balance{};
  /// A field of categories, integers or strings. All samples of a batch have one value of it.
  /// Alone, it gives each sample once. With `weights` or `balance`, a group is drawn by its total
  /// weight, then a full batch from it.
  std::string within{};
  /// With `weights` or `balance`, the draws of all ranks together. Default: the dataset's size.
  /// With `within` too, it is rounded up to full batches on every rank, or down under `drop_last`.
  std::optional<std::int64_t> samples_per_epoch{};
  /// The fields of a batch; empty means all. Those of `weights`, `balance` and `within` need not be
  /// among them.
  std::vector<std::string> fields{};
};

/// A Loader's position: all that Loader::restore() needs to go on in another process. Store every
/// member. It is the same on all ranks after the same step.
struct LoaderState {
  /// As LoaderOptions::seed.
  std::uint64_t seed = 0;
  /// The epoch to go on in.
  std::uint64_t epoch = 0;
  /// The samples of that epoch that all ranks together have had.
  std::int64_t start = 0;
  /// As LoaderOptions::shuffle.
  Shuffle shuffle = Shuffle::none;
  /// The number of samples in the dataset.
  std::int64_t samples = 0;
  /// As LoaderOptions::world_size.
  int world_size = 1;
  /// The size of a run, with Shuffle::blocks.
  std::int64_t run_samples = 0;
  /// The size of a window, with Shuffle::blocks.
  std::int64_t window_runs = 0;
  /// A hash of which samples of the files the loader draws from; 0 if that is not known. Within an
  /// epoch, Loader::restore() refuses a state with another hash.
  std::uint64_t choice = 0;
  /// A hash of Dataset::digest(); 0 if that is not known. A repacked copy has another, so
  /// Loader::restore() leaves it to the caller to compare them.
  std::uint64_t content = 0;
  /// A hash of what the options `weights`, `balance`, `within` and `samples_per_epoch` make of the
  /// samples; 0 without them. Within an epoch, Loader::restore() refuses a state with another hash.
  std::uint64_t sampler = 0;
  /// The batch size if LoaderOptions::within is set, since resuming in mid-epoch then needs the
  /// same one; otherwise 0.
  std::int64_t batch_size = 0;

  /// Whether all members are equal.
  bool operator==(const LoaderState&) const = default;
};

/// Batches of a Dataset, epoch after epoch. All ranks get the same number of non-empty batches, and
/// together each sample once, unless samples are drawn. Each loop over the loader uses a new order.
/// With several ranks, a loop that stops early repeats its order next time; call set_epoch() to
/// move on. The const functions are safe on any thread; use the others from one thread at a time.
class SPMAP_API Loader {
  struct Shared;

 public:
  /// One pass over the data. It may outlive its loader. Use it from one thread at a time.
  class Pass {
   public:
    /// Takes over the other pass.
    Pass(Pass&&) noexcept;
    /// Stops this pass, and takes over the other.
    Pass& operator=(Pass&&) noexcept;
    /// Stops the pass's threads.
    ~Pass();

    /// Puts the next batch into `batch`, or returns false at the end. A batch that cannot be read
    /// throws in its turn, and the pass can go on.
    bool next(Batch& batch);

   private:
    friend class Loader;
    class Impl;
    explicit Pass(std::unique_ptr<Impl> impl);
    std::unique_ptr<Impl> impl_;
  };

  /// The input iterator of a range-for loop over a Loader. It owns its Pass.
  class Iterator {
   public:
    using value_type = Batch;                ///< What the iterator gives.
    using difference_type = std::ptrdiff_t;  ///< As C++ asks of an iterator.

    /// Takes over `pass`, and reads its first batch.
    explicit Iterator(Pass pass) : pass_(std::move(pass)) { ++*this; }
    /// The present batch. A copy of it stays as it is when the iterator moves on.
    Batch& operator*() const noexcept { return batch_; }
    /// Reads the next batch.
    Iterator& operator++() {
      done_ = !pass_.next(batch_);
      return *this;
    }
    /// Reads the next batch.
    void operator++(int) { ++*this; }
    /// Whether the pass has ended.
    bool operator==(std::default_sentinel_t /*end*/) const noexcept { return done_; }

   private:
    Pass pass_;
    mutable Batch batch_;
    bool done_ = false;
  };

  /// Checks the options, and keeps `data` open. With `weights`, `balance` or `within`, it reads
  /// those fields and builds its tables.
  explicit Loader(const Dataset& data, LoaderOptions options = {});
  /// Takes over the other loader, with its position.
  Loader(Loader&&) noexcept = default;
  /// Takes over the other loader, with its position.
  Loader& operator=(Loader&&) noexcept = default;

  /// Begins the next pass over the data, as a loop over the loader does.
  Pass start_pass();
  /// Begins the next pass over the data, and reads its first batch.
  Iterator begin() { return Iterator(start_pass()); }
  /// What an Iterator equals when its pass has ended.
  static std::default_sentinel_t end() noexcept { return {}; }

  /// The number of batches that this rank gets in the pass under way, or else in the next.
  std::int64_t size() const;
  /// Makes `epoch` the epoch of the next pass. That begins at its first sample, unless the loader
  /// was to resume in that epoch.
  void set_epoch(std::uint64_t epoch);
  /// The position after the last batch that was delivered.
  LoaderState state() const;
  /// Makes the next pass go on from `state`, also with another batch size or number of ranks.
  /// Within an epoch, Shuffle::blocks needs the same number of ranks, and `within` the same batch
  /// size too.
  void restore(const LoaderState& state);

  /// The number of batches that this rank gets in a pass that begins at `start`, which counts
  /// samples as LoaderOptions::start does.
  std::int64_t steps_from(std::int64_t start) const;
  /// The numbers of the samples that batch_at() would read.
  std::vector<std::int64_t> rows_at(std::uint64_t epoch, std::int64_t start,
                                    std::int64_t step) const;
  /// This rank's batch number `step`, from 0, of a pass over `epoch` that begins at `start`. It is
  /// for frameworks that ask for batches in any order, and does not move the loader's position.
  Batch batch_at(std::uint64_t epoch, std::int64_t start, std::int64_t step) const;
  /// The batches of batch_at() from `step` to the end of the epoch, with the loader's threads and
  /// read-ahead. It does not move the loader's position.
  Pass pass_at(std::uint64_t epoch, std::int64_t start, std::int64_t step) const;

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace spmap
