#include "loader/state.hpp"

#include "core/fail.hpp"
#include "dataset/view.hpp"

namespace spmap::detail {
namespace {

const char* shuffle_name(Shuffle shuffle) {
  if (shuffle == Shuffle::none) return "none";
  return shuffle == Shuffle::full ? "full" : "blocks";
}

}  // namespace

// Neighbouring runs are joined, so that it does not matter how the view was made.
DataIdentity identity_of(const Dataset& data) {
  const View& view = ViewAccess::view(data);
  StateHash choice;
  std::int64_t previous_end = -1;
  view.rows.for_each_run([&](std::int64_t first, std::int64_t end) {
    if (first != previous_end) {
      choice.add(previous_end);
      choice.add(first);
    }
    previous_end = end;
  });
  choice.add(previous_end);
  StateHash content;
  content.add(view.set->contents().digest.low);
  content.add(view.set->contents().digest.high);
  return {choice.value(), content.value()};
}

void require_same_order(const LoaderState& saved, const LoaderState& own, bool has_all_rows) {
  if (saved.samples != own.samples) {
    fail(ErrorCode::invalid_argument,
         "the state was saved within an epoch of {} samples, but this loader has {}", saved.samples,
         own.samples);
  }
  // All samples of other files may be a saved copy of the view that the state is from.
  const bool may_be_copy = has_all_rows && saved.content != own.content;
  if (saved.choice != 0 && saved.choice != own.choice && !may_be_copy) {
    fail(ErrorCode::invalid_argument,
         "the state was saved within an epoch over other samples, such as another subset or split; "
         "load it into a loader of the same samples, or start the next epoch with set_epoch");
  }
  if (saved.shuffle != own.shuffle) {
    fail(ErrorCode::invalid_argument,
         "the state was saved within an epoch with shuffle '{}', but this loader has '{}'",
         shuffle_name(saved.shuffle), shuffle_name(own.shuffle));
  }
  if (saved.sampler != own.sampler) {
    fail(ErrorCode::invalid_argument,
         "the state was saved within an epoch with other weights, balance, within or "
         "samples_per_epoch{}; load it into a loader with the same ones, or start the next epoch "
         "with set_epoch",
         own.batch_size != 0 ? ", or another drop_last" : "");
  }
  if (own.batch_size != 0 &&
      (saved.batch_size != own.batch_size || saved.world_size != own.world_size)) {
    fail(ErrorCode::invalid_argument,
         "in mid-epoch, within resumes only with the same batch size and ranks: the state has "
         "batch_size {} and world_size {}, but this loader has {} and {}",
         saved.batch_size, saved.world_size, own.batch_size, own.world_size);
  }
  if (own.shuffle == Shuffle::blocks && saved.world_size != own.world_size) {
    fail(ErrorCode::invalid_argument,
         "within an epoch, shuffle 'blocks' resumes only on the same number of ranks: the "
         "state has world_size {}, but this loader has {}",
         saved.world_size, own.world_size);
  }
}

}  // namespace spmap::detail
