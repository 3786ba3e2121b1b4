// Row Y: a cold full shuffle with Io::direct. Row Z: a cold epoch of the blocks shuffle with it.

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "cold.hpp"
#include "cold_disk.hpp"
#include "epoch.hpp"
#include "loader_epoch.hpp"
#include "spmap/writer.hpp"

namespace spmap::bench {
namespace {

constexpr std::uint64_t kLeastFileBytes = 1'000'000'000;
constexpr std::int64_t kShuffledSamples = 200 * kBatchSize;

/// Packed cells, the real ones if the data folder has them, repeated to at least kLeastFileBytes.
struct RepeatedCells {
  explicit RepeatedCells(const std::string& workload)
      : name(is_cached("real-" + workload) ? "real-" + workload : workload),
        csr(workload_csr(name)),
        path(scratch_path(name + ".repeated.spmap")) {
    const std::uint64_t once_bytes =
        std::filesystem::file_size(workload_file(name, Encoding::packed));
    const auto repeats = static_cast<std::int64_t>(kLeastFileBytes / once_bytes + 1);
    whole = {repeats * csr.samples(), repeats * std::ssize(csr.values)};
    if (std::filesystem::exists(path)) return;
    Writer writer(path, {.encoding = Encoding::packed});
    for (std::int64_t i = 0; i < repeats; ++i) writer.extend({{"x", csr.head(csr.samples())}});
    writer.finish();
  }

  void require_right_batches(Shuffle shuffle) const {
    CopyLoop loop(csr);
    Loader loader(open(path, {.io = Io::direct}),
                  {.batch_size = kBatchSize, .shuffle = shuffle, .sample_numbers = "number"});
    std::int64_t samples = 0;
    for (const Batch& batch : loader) {
      std::vector<std::int64_t> rows;
      for (const std::int64_t row : batch["number"].values.as<std::int64_t>())
        rows.push_back(row % csr.samples());
      loop.gather(rows);
      require(loop.equals(batch["x"]), "the loader returns the workload's samples");
      if ((samples += batch.samples()) >= kShuffledSamples / 2) return;
    }
  }

  void run_whole_epoch(Loader& loader) const {
    require(run_epoch(loader) == whole, "an epoch has all samples and entries");
  }

  std::string name;
  const Csr& csr;
  std::filesystem::path path;
  Tally whole;
};

/// Evicts the file, and times `work`, which opens it anew. Keeps the most that the resident memory
/// rose in any round.
Contender from_cold(std::string name, const std::filesystem::path& path, std::function<void()> work,
                    const std::shared_ptr<double>& peak_bytes = std::make_shared<double>()) {
  return {std::move(name), [=, work = std::move(work)] {
            evict(path);
            reset_peak_memory();
            const double before = status_bytes("VmRSS:");
            const double seconds = seconds_of(work);
            *peak_bytes = std::max(*peak_bytes, status_bytes("VmHWM:") - before);
            return seconds;
          }};
}

Trial direct_shuffle_trial(const std::string& workload) {
  const RepeatedCells cells(workload);
  cells.require_right_batches(Shuffle::full);
  const auto start_of_epoch = [path = cells.path, seed = std::make_shared<std::uint64_t>()] {
    Loader loader(open(path, {.io = Io::direct}),
                  {.batch_size = kBatchSize, .shuffle = Shuffle::full, .seed = ++*seed});
    Tally tally;
    for (const Batch& batch : loader) {
      tally.add(batch);
      if (tally.samples == kShuffledSamples) return;
    }
    require(false, "the epoch has enough samples");
  };
  return {{from_cold("disk", cells.path, [=] { read_random_pages(cells.path, kShuffledSamples); }),
           from_cold("direct", cells.path, start_of_epoch)},
          [=](const std::vector<double>& seconds) -> std::vector<Score> {
            return {{fmt::format(
                         "Cold full shuffle of packed {}, direct, against the disk's random reads",
                         cells.name),
                     rate_text(kShuffledSamples, seconds[1], "rows"),
                     rate_text(kShuffledSamples, seconds[0], "reads"),
                     seconds[0] / seconds[1],
                     {0.6, 0.95}}};
          }};
}

/// The faster of the two shuffles, on a file that is cached, mapped and verified.
double warm_epoch_seconds(const RepeatedCells& cells) {
  read_through(cells.path);
  const Dataset data = open(cells.path, {.io = Io::mmap});
  Loader full(data, {.batch_size = kBatchSize, .shuffle = Shuffle::full});
  Loader blocks(data, {.batch_size = kBatchSize, .shuffle = Shuffle::blocks});
  cells.run_whole_epoch(full);
  const double full_seconds = seconds_of([&] { cells.run_whole_epoch(full); });
  return std::min(full_seconds, seconds_of([&] { cells.run_whole_epoch(blocks); }));
}

Trial direct_blocks_trial(const std::string& workload) {
  const RepeatedCells cells(workload);
  cells.require_right_batches(Shuffle::blocks);
  const auto epoch = [cells](Io io) {
    return [cells, io] {
      Loader loader(open(cells.path, {.io = io}),
                    {.batch_size = kBatchSize, .shuffle = Shuffle::blocks});
      cells.run_whole_epoch(loader);
    };
  };
  const auto peak_bytes = std::make_shared<double>();
  return {{from_cold("read", cells.path, [=] { read_through(cells.path); }),
           from_cold("read_direct", cells.path, [=] { read_through_direct(cells.path); }),
           {"warm", [=] { return warm_epoch_seconds(cells); }},
           from_cold("direct", cells.path, epoch(Io::direct), peak_bytes),
           from_cold("mmap", cells.path, epoch(Io::mmap))},
          [=](const std::vector<double>& seconds) -> std::vector<Score> {
            const auto bytes = static_cast<double>(std::filesystem::file_size(cells.path));
            const double read = std::min(seconds[0], seconds[1]);
            const double limit = std::max(read, seconds[2]);
            const auto score = [&](std::string what, double own, Target target) {
              return Score{std::move(what), rate_text(bytes, own, "B"),
                           rate_text(bytes, limit, "B"), limit / own, target};
            };
            const double budget = 2.0 * static_cast<double>(LoaderOptions().window_runs << 20);
            return {score(fmt::format("Cold epoch of packed {}, `blocks`, direct, against {}",
                                      cells.name,
                                      limit == read ? "reading the file through" : "a warm epoch"),
                          seconds[3], {0.7, 0.95}),
                    {"Its peak memory, against two plain windows",
                     fmt::format("{:.0f} MB", *peak_bytes / 1e6),
                     fmt::format("{:.0f} MB", budget / 1e6), *peak_bytes / budget},
                    score("The same epoch, mapped", seconds[4], {})};
          }};
}

const Registration kRowY(
    {.row = "Y", .workloads = {"cells"}, .prepare = direct_shuffle_trial, .rounds = 5});
const Registration kRowZ(
    {.row = "Z", .workloads = {"cells"}, .prepare = direct_blocks_trial, .rounds = 5});

}  // namespace
}  // namespace spmap::bench
