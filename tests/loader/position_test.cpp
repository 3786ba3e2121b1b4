#include "loader/position.hpp"

#include "support.hpp"

namespace spmap::test {
namespace {

using detail::LoaderPosition;

Numbers epoch_of(const Dataset& data, LoaderOptions options, std::uint64_t epoch) {
  options.epoch = epoch;
  Loader loader(data, options);
  return joined(batches_of(loader));
}

std::pair<std::uint64_t, std::int64_t> position_of(const Loader& loader) {
  return {loader.state().epoch, loader.state().start};
}

#define EXPECT_POSITION(loader, epoch, start) \
  EXPECT_EQ(position_of(loader), (std::pair<std::uint64_t, std::int64_t>(epoch, start)))

TEST(Position, EachPassIsANewEpoch) {
  const Dataset data = numbered(50);
  const LoaderOptions options{.batch_size = 8, .shuffle = Shuffle::full};
  Loader loader(data, options);
  const Numbers first = joined(batches_of(loader));
  loader.start_pass();
  const Numbers third = joined(batches_of(loader));
  EXPECT_NE(first, third);
  EXPECT_EQ(first, epoch_of(data, options, 0));
  EXPECT_EQ(third, epoch_of(data, options, 2));
}

TEST(Position, WithSeveralRanksOnlyAFinishedPassIsAnEpoch) {
  const Dataset data = numbered(50);
  const LoaderOptions options{.batch_size = 8, .shuffle = Shuffle::full, .world_size = 2};
  Loader loader(data, options);
  Loader::Pass peek = loader.start_pass();
  take_batches(peek, 1);
  EXPECT_EQ(joined(batches_of(loader)), epoch_of(data, options, 0));
  EXPECT_EQ(joined(batches_of(loader)), epoch_of(data, options, 1));
  take_batches(peek, 100);
  EXPECT_POSITION(loader, 2, 0);
}

TEST(Position, APeekDuringAPassDoesNotMakeARankRepeatIt) {
  Loader loader(numbered(50), {.batch_size = 8, .world_size = 2});
  Loader::Pass pass = loader.start_pass();
  take_batches(pass, 1);
  loader.begin();
  take_batches(pass, 100);
  EXPECT_POSITION(loader, 1, 0);
}

TEST(Position, RepeatsThePassesThatItIsToldTo) {
  using Repeat = LoaderPosition::Repeat;
  const auto repeats = [](Repeat repeat, const LoaderState& first) {
    LoaderPosition position(first, repeat);
    position.begin();
    const bool repeated = position.next() == first;
    const LoaderPosition::Pass pass = position.begin();
    EXPECT_TRUE(position.finish(pass));
    EXPECT_EQ(position.state(),
              (LoaderState{.epoch = pass.epoch + 1, .world_size = first.world_size}));
    EXPECT_EQ(position.repeats(first.start), repeated);
    return repeated;
  };
  EXPECT_FALSE(repeats(Repeat::none, {.start = 5}));
  EXPECT_TRUE(repeats(Repeat::none, {.world_size = 2}));
  EXPECT_FALSE(repeats(Repeat::resumed, {}));
  EXPECT_TRUE(repeats(Repeat::resumed, {.start = 5}));
  EXPECT_TRUE(repeats(Repeat::all, {}));
}

TEST(Position, AnOlderPassLeavesAChosenEpochAlone) {
  LoaderPosition position({.epoch = 3}, LoaderPosition::Repeat::all);
  LoaderPosition::Pass pass = position.begin();
  position.set_epoch(3);
  position.finish(pass);
  EXPECT_EQ(position.next().epoch, 3U);

  pass = position.begin();
  const LoaderState restored{.seed = 1, .epoch = 3, .start = 4};
  position.restore(restored);
  position.advance(pass, 8);
  EXPECT_FALSE(position.finish(pass));
  EXPECT_EQ(position.state(), restored);
  EXPECT_EQ(position.next(), restored);
}

TEST(Position, FollowsTheBatchesDeliveredNotThoseMadeAhead) {
  Loader loader(numbered(20), {.batch_size = 8, .epoch = 4, .threads = 2});
  Loader::Pass pass = loader.start_pass();
  EXPECT_POSITION(loader, 4, 0);
  take_batches(pass, 2);
  EXPECT_POSITION(loader, 4, 16);
  take_batches(pass, 1);
  EXPECT_POSITION(loader, 5, 0);
}

TEST(Position, SizeIsThatOfThePassUnderWayOrElseTheNext) {
  Loader loader(numbered(20), {.batch_size = 4, .start = 9});
  EXPECT_EQ(loader.size(), 3);
  {
    Loader::Pass pass = loader.start_pass();
    EXPECT_EQ(take_batches(pass, 1), range(9, 13));
    EXPECT_EQ(loader.size(), 3);
  }
  EXPECT_EQ(loader.size(), 5);
}

TEST(Position, SetEpochKeepsTheStartOnlyOfTheEpochToResume) {
  Loader loader(numbered(20), {.epoch = 3, .start = 15});
  loader.set_epoch(3);
  EXPECT_EQ(joined(batches_of(loader)), range(15, 20));
  loader.set_epoch(3);
  EXPECT_EQ(joined(batches_of(loader)), range(0, 20));

  Loader::Pass pass = loader.start_pass();
  loader.set_epoch(9);
  take_batches(pass, 100);
  EXPECT_POSITION(loader, 9, 0);
}

TEST(Position, AnEmptyPassIsAnEpochToo) {
  Loader at_the_end(numbered(6), {.start = 6, .world_size = 2});
  EXPECT_TRUE(batches_of(at_the_end).empty());
  EXPECT_POSITION(at_the_end, 1, 0);
  for (const Shuffle shuffle : {Shuffle::none, Shuffle::full, Shuffle::blocks}) {
    Loader empty(numbered(0), {.shuffle = shuffle, .threads = 2});
    EXPECT_EQ(empty.size(), 0);
    EXPECT_TRUE(batches_of(empty).empty());
  }
}

/// Trains on 3 ranks for 4 steps, and ends the epoch on `ranks` with another batch size and seed.
Numbers epoch_with_a_restart(const Dataset& data, Shuffle shuffle, int ranks) {
  std::vector<Numbers> seen;
  LoaderState state;
  for (int rank = 0; rank < 3; ++rank) {
    Loader loader(data, {.batch_size = 5,
                         .shuffle = shuffle,
                         .seed = 7,
                         .epoch = 2,
                         .rank = rank,
                         .world_size = 3,
                         .run_samples = 4,
                         .window_runs = 3});
    Loader::Pass pass = loader.start_pass();
    seen.push_back(take_batches(pass, 4));
    if (rank > 0) {
      EXPECT_EQ(loader.state(), state);
    }
    state = loader.state();
  }
  for (int rank = 0; rank < ranks; ++rank) {
    Loader loader(data, {.batch_size = 7, .shuffle = shuffle, .rank = rank, .world_size = ranks});
    loader.restore(state);
    seen.push_back(joined(batches_of(loader)));
    EXPECT_POSITION(loader, 3, 0);
  }
  return sorted(joined(seen));
}

TEST(Resume, GivesExactlyTheSamplesThatRemained) {
  const Dataset data = numbered(103);
  for (const int ranks : {1, 2, 3, 4}) {
    EXPECT_EQ(epoch_with_a_restart(data, Shuffle::none, ranks), range(0, 103));
    EXPECT_EQ(epoch_with_a_restart(data, Shuffle::full, ranks), range(0, 103));
  }
  EXPECT_EQ(epoch_with_a_restart(data, Shuffle::blocks, 3), range(0, 103));
  EXPECT_ERROR(epoch_with_a_restart(data, Shuffle::blocks, 2), invalid_argument, "world_size 3");
}

TEST(Resume, RefusesAnotherOrderWithinAnEpochAndChangesNothing) {
  Loader loader(numbered(20), {.shuffle = Shuffle::full, .world_size = 2});
  const LoaderState before = loader.state();
  LoaderState state = before;
  state.start = 4;
  state.samples = 21;
  EXPECT_ERROR(loader.restore(state), invalid_argument, "21 samples", "has 20");
  state.samples = 20;
  state.shuffle = Shuffle::none;
  EXPECT_ERROR(loader.restore(state), invalid_argument, "'none'", "'full'");
  state.shuffle = Shuffle::full;
  state.start = 21;
  EXPECT_ERROR(loader.restore(state), invalid_argument, "start", "21");
  state.start = 19;
  EXPECT_ERROR(loader.restore(state), invalid_argument, "drop_last");
  EXPECT_EQ(loader.state(), before);
}

TEST(Resume, BetweenEpochsTheDataAndTheRanksMayChange) {
  Loader old_loader(numbered(20), {.shuffle = Shuffle::blocks, .seed = 3, .world_size = 2});
  batches_of(old_loader);
  const Dataset grown = numbered(30);
  Loader loader(grown, {.shuffle = Shuffle::blocks});
  loader.restore(old_loader.state());
  EXPECT_EQ(joined(batches_of(loader)),
            epoch_of(grown, {.shuffle = Shuffle::blocks, .seed = 3}, 1));
}

}  // namespace
}  // namespace spmap::test
