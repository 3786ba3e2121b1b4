// Builds a file of any size by repeating a workload, reads it cold, and removes it.

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "cold.hpp"
#include "cold_disk.hpp"
#include "harness.hpp"
#include "loader_epoch.hpp"
#include "spmap/spmap.hpp"
#include "workload.hpp"

namespace spmap::bench {
namespace {

constexpr const char* kUsage = R"(usage: larger_than_ram DIR GIGABYTES [WORKLOAD RESULTS]
By default the file has generated clicks, plain, and DIR needs room for 1.6 times its size.
WORKLOAD names raw arrays in DIR, which are packed. RESULTS gets a line of JSON for each step.
)";

constexpr std::int64_t kClicksSamples = 100'000;
constexpr double kFullShuffleSeconds = 5;
constexpr std::int64_t kRandomReads = 300'000;

class LargeFile {
 public:
  /// The source is written over and over, so that making samples is not what is timed. It must
  /// outlive this object.
  LargeFile(const Csr& source, Encoding encoding, double size_bytes)
      : source_(source), encoding_(encoding) {
    write();
    const auto once_bytes = static_cast<double>(std::filesystem::file_size(path_));
    std::filesystem::remove(path_);
    repeats_ = static_cast<std::int64_t>(size_bytes / once_bytes) + 1;
  }
  LargeFile(const LargeFile&) = delete;
  LargeFile& operator=(const LargeFile&) = delete;
  ~LargeFile() { unlink(path_.c_str()); }

  const std::filesystem::path& path() const { return path_; }
  Encoding encoding() const { return encoding_; }
  std::int64_t samples() const { return repeats_ * source_.samples(); }
  std::int64_t entries() const { return repeats_ * std::ssize(source_.values); }

  /// Field "y" holds each sample's number.
  std::int64_t write() const {
    Writer writer(path_, {.encoding = encoding_});
    std::vector<std::int64_t> numbers(source_.samples());
    while (writer.samples() < samples()) {
      std::iota(numbers.begin(), numbers.end(), writer.samples());
      writer.extend({{"x", source_.head(source_.samples())},
                     {"y", Tensor::dense({source_.samples()}, numbers)}});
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
    if (tally != Tally{samples(), entries()} || 2 * sum_of_numbers != count * (count - 1)) {
      throw std::runtime_error("the epoch does not hold every sample once");
    }
    return tally.samples;
  }

 private:
  void require_first_sample(const Tensor& batch, std::int64_t number) const {
    const std::int32_t* extent = &source_.indptr[number % source_.samples()];
    const auto expected = std::span(source_.indices).subspan(extent[0], extent[1] - extent[0]);
    const Array indices = cast(batch.indices.slice(0, expected.size()), DType::int32);
    if (!std::ranges::equal(indices.as<std::int32_t>(), expected)) {
      throw std::runtime_error(fmt::format("sample {} is not what was written", number));
    }
  }

  std::filesystem::path path_ = scratch_path("larger-than-ram.spmap");
  const Csr& source_;
  Encoding encoding_;
  std::int64_t repeats_ = 1;
};

/// Times steps on a cold file, and prints a line of the table for each.
class Steps {
 public:
  Steps(const LargeFile& file, const std::filesystem::path& results)
      : file_(file), results_(results) {
    require(results_.good(), results.string() + " can be written");
    fmt::print(
        "| Step | Time | Samples/s | Rate | Peak resident memory | File cached afterwards |\n"
        "|---|---|---|---|---|---|\n");
  }

  /// `key` names the step in the results. `step` gives the number of samples that it handled.
  void run(const std::string& key, const std::string& name,
           const std::function<std::int64_t()>& step) {
    reset_peak_memory();
    double samples = 0;
    const double seconds = seconds_of([&] { samples = static_cast<double>(step()); });
    const double peak_bytes = status_bytes("VmHWM:");
    const auto file_bytes = static_cast<double>(std::filesystem::file_size(file_.path()));
    const double bytes = file_bytes * samples / static_cast<double>(file_.samples());
    const auto cached_bytes =
        static_cast<double>(PlainMapping(file_.path()).resident_pages() * sysconf(_SC_PAGESIZE));
    fmt::print("| {} | {:.1f} s | {:.3f} M | {:.0f} MB/s | {:.0f} MB | {:.0f} MB |\n", name,
               seconds, samples / seconds / 1e6, bytes / seconds / 1e6, peak_bytes / 1e6,
               cached_bytes / 1e6);
    std::fflush(stdout);
    results_ << fmt::format(
                    R"({{"step": "{}", "seconds": {}, "samples": {}, "bytes": {}, "peak": {}}})",
                    key, seconds, samples, bytes, peak_bytes)
             << '\n'
             << std::flush;
    evict(file_.path());
  }

 private:
  const LargeFile& file_;
  std::ofstream results_;
};

void run_steps(const LargeFile& file, const std::filesystem::path& results) {
  Steps steps(file, results);
  steps.run("write", "Write and sync", [&] { return file.write(); });
  steps.run("read", "Baseline: read the file through", [&] {
    read_through(file.path());
    return file.samples();
  });
  steps.run("read direct", "Baseline: read the file through, direct", [&] {
    read_through_direct(file.path());
    return file.samples();
  });
  steps.run("random reads",
            "Baseline: random reads of 4 KiB at depth 256, each counted as a sample", [&] {
              read_random_pages(file.path(), kRandomReads);
              return kRandomReads;
            });
  for (const Io io : {Io::mmap, Io::direct}) {
    const std::string how = io == Io::mmap ? "mapped" : "direct";
    // A packed file has several times the entries, and one thread would take a minute to decode it.
    if (file.encoding() == Encoding::plain) {
      steps.run("one thread " + how, "Cold epoch, `blocks`, " + how,
                [&] { return file.read(io, Shuffle::blocks, 0); });
    }
    steps.run("blocks " + how, "Cold epoch, `blocks`, two threads, " + how,
              [&] { return file.read(io, Shuffle::blocks, 2); });
    steps.run("full " + how, "Start of a cold epoch, full shuffle, two threads, " + how,
              [&] { return file.read(io, Shuffle::full, 2, kFullShuffleSeconds); });
  }
  steps.run("full default", "The same with the default `io`",
            [&] { return file.read(Io::automatic, Shuffle::full, 2, kFullShuffleSeconds); });
  fmt::print("\nThe file has {:.1f} GB, {} samples and {} entries. The machine has {:.1f} GB.\n",
             static_cast<double>(std::filesystem::file_size(file.path())) / 1e9, file.samples(),
             file.entries(),
             static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 1e9);
}

}  // namespace
}  // namespace spmap::bench

int main(int argc, char** argv) try {
  using namespace spmap::bench;
  const double size_bytes = argc == 3 || argc == 5 ? 1e9 * std::atof(argv[2]) : 0;
  if (!(size_bytes > 0 && size_bytes < 1e15)) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  const DataFolder folder(argv[1]);
  if (argc == 5) {
    run_steps({workload_csr(argv[3]), spmap::Encoding::packed, size_bytes}, argv[4]);
  } else {
    run_steps({generate_workload("clicks", kClicksSamples), spmap::Encoding::plain, size_bytes},
              "/dev/null");
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "larger_than_ram: {}\n", error.what());
  return 1;
}
