// Builds a file of any size from the clicks workload, reads it cold, and removes it.

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "cold.hpp"
#include "cold_disk.hpp"
#include "harness.hpp"
#include "loader_epoch.hpp"
#include "spmap/spmap.hpp"
#include "workload.hpp"

namespace spmap::bench {
namespace {

/// These samples are written over and over, so that generating them is not what is timed.
constexpr std::int64_t kRepeatedSamples = 100'000;
constexpr double kFullShuffleSeconds = 5;
constexpr std::int64_t kRandomReads = 300'000;

class LargeFile {
 public:
  LargeFile(const std::filesystem::path& folder, double size_bytes)
      : path_(folder / fmt::format("larger-than-ram-{}.spmap", getpid())) {
    const auto bytes = static_cast<double>(8 * source_.values.size() + 16 * kRepeatedSamples);
    repeats_ = static_cast<std::int64_t>(size_bytes / bytes) + 1;
  }
  LargeFile(const LargeFile&) = delete;
  LargeFile& operator=(const LargeFile&) = delete;
  ~LargeFile() { unlink(path_.c_str()); }

  const std::filesystem::path& path() const { return path_; }
  std::int64_t samples() const { return repeats_ * kRepeatedSamples; }
  std::int64_t entries() const { return repeats_ * std::ssize(source_.values); }

  /// Field "y" holds each sample's number.
  std::int64_t write() const {
    Writer writer(path_);
    std::vector<std::int64_t> numbers(kRepeatedSamples);
    while (writer.samples() < samples()) {
      std::iota(numbers.begin(), numbers.end(), writer.samples());
      writer.extend({{"x", source_.head(kRepeatedSamples)},
                     {"y", Tensor::dense({kRepeatedSamples}, numbers)}});
    }
    return writer.finish().samples;
  }

  /// Reads one epoch, or as much of it as the time allows, and gives the number of samples.
  std::int64_t read(Io io, Shuffle shuffle, int threads, std::optional<double> seconds = {}) const {
    const auto start = std::chrono::steady_clock::now();
    Tally tally;
    std::uint64_t sum_of_numbers = 0;
    for (const Batch& batch : Loader(open(path_, {.io = io}),
                                     {.batch_size = 512, .shuffle = shuffle, .threads = threads})) {
      tally.add(batch);
      const Rows numbers = batch["y"].values.as<std::int64_t>();
      for (const std::int64_t number : numbers) sum_of_numbers += number;
      require_first_sample(batch["x"], numbers[0]);
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      if (seconds && elapsed.count() > *seconds) return tally.samples;
    }
    const auto count = static_cast<std::uint64_t>(samples());
    if (tally != Tally{samples(), entries()} || sum_of_numbers != count / 2 * (count - 1)) {
      throw std::runtime_error("the epoch does not hold every sample once");
    }
    return tally.samples;
  }

 private:
  void require_first_sample(const Tensor& batch, std::int64_t number) const {
    const std::int32_t* extent = &source_.indptr[number % kRepeatedSamples];
    const auto expected = std::span(source_.indices).subspan(extent[0], extent[1] - extent[0]);
    const Array indices = cast(batch.indices.slice(0, expected.size()), DType::int32);
    if (!std::ranges::equal(indices.as<std::int32_t>(), expected)) {
      throw std::runtime_error(fmt::format("sample {} is not what was written", number));
    }
  }

  std::filesystem::path path_;
  Csr source_ = generate_workload("clicks", kRepeatedSamples);
  std::int64_t repeats_ = 0;
};

/// Prints a line of the table. `step` gives the number of samples that it handled.
void report_step(const LargeFile& file, const std::string& name,
                 const std::function<std::int64_t()>& step) {
  reset_peak_memory();
  double samples = 0;
  const double seconds = seconds_of([&] { samples = static_cast<double>(step()); });
  const double peak_bytes = status_bytes("VmHWM:");
  const double bytes = static_cast<double>(std::filesystem::file_size(file.path())) * samples /
                       static_cast<double>(file.samples());
  const auto cached_bytes =
      static_cast<double>(PlainMapping(file.path()).resident_pages() * sysconf(_SC_PAGESIZE));
  fmt::print("| {} | {:.1f} s | {:.3f} M | {:.0f} MB/s | {:.0f} MB | {:.0f} MB |\n", name, seconds,
             samples / seconds / 1e6, bytes / seconds / 1e6, peak_bytes / 1e6, cached_bytes / 1e6);
  std::fflush(stdout);
  evict(file.path());
}

void run_larger_than_ram(const std::filesystem::path& folder, double size_bytes) {
  const LargeFile file(folder, size_bytes);
  fmt::print(
      "| Step | Time | Samples/s | Rate | Peak resident memory | File cached afterwards |\n"
      "|---|---|---|---|---|---|\n");
  report_step(file, "Write and sync", [&] { return file.write(); });
  report_step(file, "Baseline: read the file through", [&] {
    read_through(file.path());
    return file.samples();
  });
  report_step(file, "Baseline: read the file through, direct", [&] {
    read_through_direct(file.path());
    return file.samples();
  });
  report_step(file, "Baseline: random reads of 4 KiB at depth 256, each counted as a sample", [&] {
    read_random_pages(file.path(), kRandomReads);
    return kRandomReads;
  });
  for (const Io io : {Io::mmap, Io::direct}) {
    const char* const how = io == Io::mmap ? "mapped" : "direct";
    report_step(file, fmt::format("Cold epoch, `blocks`, {}", how),
                [&] { return file.read(io, Shuffle::blocks, 0); });
    report_step(file, fmt::format("Cold epoch, `blocks`, two threads, {}", how),
                [&] { return file.read(io, Shuffle::blocks, 2); });
    report_step(file, fmt::format("Start of a cold epoch, full shuffle, two threads, {}", how),
                [&] { return file.read(io, Shuffle::full, 2, kFullShuffleSeconds); });
  }
  report_step(file, "The same with the default `io`",
              [&] { return file.read(Io::automatic, Shuffle::full, 2, kFullShuffleSeconds); });
  fmt::print("\nThe file has {:.1f} GB, {} samples and {} entries. The machine has {:.1f} GB.\n",
             static_cast<double>(std::filesystem::file_size(file.path())) / 1e9, file.samples(),
             file.entries(),
             static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 1e9);
}

}  // namespace
}  // namespace spmap::bench

int main(int argc, char** argv) try {
  const double gigabytes = argc == 3 ? std::atof(argv[2]) : 0;
  if (!(gigabytes > 0 && gigabytes < 1e6)) {
    std::fputs("usage: larger_than_ram DIR GIGABYTES\nDIR needs room for 1.6 times that.\n",
               stderr);
    return 2;
  }
  spmap::bench::run_larger_than_ram(argv[1], gigabytes * 1e9);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "larger_than_ram: {}\n", error.what());
  return 1;
}
