// Which epoch comes next. The Loader and every framework's adapter follow these rules; they differ
// only in where they keep a LoaderPosition, and in the passes that they repeat.

#include "loader/position.hpp"

#include <type_traits>

namespace spmap::detail {

static_assert(std::is_trivially_copyable_v<LoaderPosition>);

LoaderPosition::LoaderPosition(const LoaderState& first, Repeat repeat) noexcept
    : next_(first), reached_(first), repeat_(repeat) {}

bool LoaderPosition::repeats(std::int64_t start) const noexcept {
  // A rank that only peeks must not get an epoch ahead of the others.
  return next_.world_size > 1 || repeat_ == Repeat::all ||
         (repeat_ == Repeat::resumed && start > 0);
}

LoaderPosition::Pass LoaderPosition::begin() noexcept {
  const Pass pass{++latest_pass_, next_.epoch, next_.start};
  reached_ = next_;
  if (!repeats(pass.start)) go_to(pass.epoch + 1);
  return pass;
}

void LoaderPosition::advance(const Pass& pass, std::int64_t start) noexcept {
  if (pass.number != latest_pass_) return;
  reached_.epoch = pass.epoch;
  reached_.start = start;
}

bool LoaderPosition::finish(const Pass& pass) noexcept {
  // It need not be the latest pass: a peek while it ran must not make it count for nothing.
  const bool ends_epoch = pass.number > latest_overruled_pass_ && pass.epoch == next_.epoch;
  if (ends_epoch) go_to(pass.epoch + 1);
  if (!ends_epoch && pass.number != latest_pass_) return false;
  reached_ = next_;
  return true;
}

void LoaderPosition::set_epoch(std::uint64_t epoch) noexcept {
  if (next_.epoch != epoch) go_to(epoch);
  reached_ = next_;
  latest_overruled_pass_ = latest_pass_;
}

void LoaderPosition::restore(const LoaderState& state) noexcept {
  next_ = reached_ = state;
  // No pass has this number, so none that is under way moves the position again.
  latest_overruled_pass_ = ++latest_pass_;
}

void LoaderPosition::go_to(std::uint64_t epoch) noexcept {
  next_.epoch = epoch;
  next_.start = 0;
}

}  // namespace spmap::detail
