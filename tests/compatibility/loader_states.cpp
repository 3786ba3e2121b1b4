// Keeps the states of loaders, with only the names of release 1.
//   loader_states save FILE.spmap      prints two states of each, as their numbers
//   loader_states resume FILE.spmap    reads those, and prints each with the batches that follow

#include <iostream>
#include <spmap/spmap.hpp>
#include <string>
#include <vector>

namespace {

using spmap::Shuffle;

const std::vector<spmap::LoaderOptions> kLoaders{
    {.batch_size = 5},
    {.batch_size = 5, .shuffle = Shuffle::full, .seed = 7},
    {.batch_size = 5, .shuffle = Shuffle::full, .seed = 7, .rank = 1, .world_size = 2},
    {.batch_size = 4, .shuffle = Shuffle::full, .drop_last = true, .rank = 2, .world_size = 3},
    {.batch_size = 5, .shuffle = Shuffle::blocks, .seed = 7},
    {.batch_size = 5,
     .shuffle = Shuffle::blocks,
     .world_size = 2,
     .run_samples = 3,
     .window_runs = 2},
};

void print(const spmap::LoaderState& state) {
  std::cout << state.seed << ' ' << state.epoch << ' ' << state.start << ' '
            << static_cast<int>(state.shuffle) << ' ' << state.samples << ' ' << state.world_size
            << ' ' << state.run_samples << ' ' << state.window_runs << '\n';
}

template <class Number>
Number read() {
  Number number{};
  std::cin >> number;
  return number;
}

/// By position, as a program may, so that no member can move.
spmap::LoaderState read_state() {
  return {read<std::uint64_t>(), read<std::uint64_t>(),
          read<std::int64_t>(),  static_cast<Shuffle>(read<int>()),
          read<std::int64_t>(),  read<int>(),
          read<std::int64_t>(),  read<std::int64_t>()};
}

void save_within_and_after_an_epoch(spmap::Loader loader) {
  int steps = 0;
  for ([[maybe_unused]] const spmap::Batch& batch : loader) {
    if (++steps == 2) print(loader.state());
  }
  print(loader.state());
}

void resume(spmap::Loader loader) {
  loader.restore(read_state());
  print(loader.state());
  for (int pass = 0; pass < 2; ++pass) {
    for (const spmap::Batch& batch : loader) {
      std::cout << " |";
      for (const std::int64_t id : batch["id"].values.as<std::int64_t>()) std::cout << ' ' << id;
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const spmap::Dataset data = spmap::open(arguments[2]);
  for (const spmap::LoaderOptions& options : kLoaders) {
    if (std::string(arguments[1]) == "save") {
      save_within_and_after_an_epoch(spmap::Loader(data, options));
    } else {
      resume(spmap::Loader(data, options));
      resume(spmap::Loader(data, options));
    }
  }
}
