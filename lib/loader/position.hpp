#pragma once

#include <cstdint>

#include "core/private_api.hpp"
#include "spmap/loader.hpp"

namespace spmap::detail {

/// Which epoch comes next. A Loader has one of its own; an adapter keeps another for the passes of
/// a framework that calls Loader::batch_at(). It is trivially copyable, so it may lie in memory
/// that processes share. It has no lock.
class SPMAP_PRIVATE_API LoaderPosition {
 public:
  /// The passes that come again if they stop early, so that a peek at the first batch changes
  /// nothing. With several ranks all do. Any other pass uses up its epoch as it begins.
  enum class Repeat : std::uint8_t { none, resumed, all };

  struct Pass {
    std::uint64_t number = 0;  ///< Counts the passes, from 1.
    std::uint64_t epoch = 0;
    std::int64_t start = 0;
  };

  explicit LoaderPosition(const LoaderState& first, Repeat repeat = Repeat::none) noexcept;

  /// Where the next pass begins.
  const LoaderState& next() const noexcept { return next_; }
  /// The position after the last batch that the latest pass delivered.
  const LoaderState& state() const noexcept { return reached_; }
  /// Whether a pass from `start` comes again if it stops early.
  bool repeats(std::int64_t start) const noexcept;

  Pass begin() noexcept;
  /// Records that all ranks together have had `start` samples of the pass's epoch.
  void advance(const Pass& pass, std::int64_t start) noexcept;
  /// Records that the pass has delivered its last batch. False if that changes nothing, because a
  /// later pass or restore() has overtaken it.
  bool finish(const Pass& pass) noexcept;
  /// As Loader::set_epoch().
  void set_epoch(std::uint64_t epoch) noexcept;
  /// The next pass begins at `state`, which is not checked.
  void restore(const LoaderState& state) noexcept;

 private:
  void go_to(std::uint64_t epoch) noexcept;

  LoaderState next_;
  LoaderState reached_;
  std::uint64_t latest_pass_ = 0;
  /// The passes up to this one began before the next epoch was chosen, and must leave it alone.
  std::uint64_t latest_overruled_pass_ = 0;
  Repeat repeat_;
};

}  // namespace spmap::detail
