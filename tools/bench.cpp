// `spmap bench`: times opening and batching on the user's own data, with a warm page cache or with
// one that it empties first, and says how much of the data the cache really held. For data at a
// URL, spmap's disk cache takes the place of the page cache.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "commands.hpp"
#include "core/fail.hpp"
#include "inspect.hpp"
#include "io/file.hpp"
#include "remote/scope.hpp"
#include "spmap/loader.hpp"
#include "terminal.hpp"
#include "units.hpp"

namespace spmap::cli {
namespace {

constexpr std::size_t kOpenRepeats = 15;
constexpr int kEvictionTries = 5;
/// More of the data in the cache than this, and a run is not called cold.
constexpr double kColdShare = 0.01;
/// mincore() needs a byte for each page, so a large file is asked about in parts.
constexpr std::uint64_t kResidencyWindowBytes = std::uint64_t{1} << 30;

std::vector<unsigned char> residency(const detail::File& file, std::uint64_t offset,
                                     std::size_t size_bytes) {
  const auto page_bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  std::vector<unsigned char> pages((size_bytes + page_bytes - 1) / page_bytes);
  void* start = ::mmap(nullptr, size_bytes, PROT_READ, MAP_SHARED, file.descriptor(),
                       static_cast<off_t>(offset));
  // A file system that cannot map or tell must not be taken for cold.
  if (start == MAP_FAILED || ::mincore(start, size_bytes, pages.data()) != 0) {
    std::ranges::fill(pages, 1);
  }
  if (start != MAP_FAILED) ::munmap(start, size_bytes);
  return pages;
}

/// Asks the system to drop the files from the page cache. It keeps pages that are mapped.
void evict(const std::vector<ShardInfo>& shards) {
  for (const ShardInfo& shard : shards) {
    const auto file = detail::File::open(shard.path, O_RDONLY);
    // Pages that are not yet written would stay. Failures show in cached_share().
    ::fdatasync(file.descriptor());
    ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

/// The share of the files' pages that is in the page cache. Linux answers 1 to a user who neither
/// owns the files nor may write them.
double cached_share(const std::vector<ShardInfo>& shards) {
  std::uint64_t total = 0;
  std::uint64_t cached = 0;
  for (const ShardInfo& shard : shards) {
    const auto file = detail::File::open(shard.path, O_RDONLY);
    for (std::uint64_t offset = 0; offset < shard.size_bytes; offset += kResidencyWindowBytes) {
      const auto pages =
          residency(file, offset, std::min(kResidencyWindowBytes, shard.size_bytes - offset));
      total += pages.size();
      cached += std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
    }
  }
  return total == 0 ? 0 : static_cast<double>(cached) / static_cast<double>(total);
}

bool is_remote(const ShardInfo& shard) { return detail::is_url(shard.path); }

const char* io_text(Io io) {
  if (io == Io::pread) return "pread";
  if (io == Io::direct) return "direct";
  return io == Io::mmap ? "mmap" : "mmap (direct past RAM)";
}

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Delivered {
  double batches = 0;
  double samples = 0;
  double entries = 0;
  double bytes = 0;
  double seconds = 0;

  void add(const Batch& batch) {
    batches += 1;
    samples += static_cast<double>(batch.samples());
    for (const auto& [name, tensor] : batch.fields) {
      entries += static_cast<double>(tensor.values.size());
      bytes += static_cast<double>(tensor.indptr.size_bytes() + tensor.indices.size_bytes() +
                                   tensor.values.size_bytes());
    }
  }
};

/// Reads batches until the time is up or, with `one_epoch`, the epoch is.
Delivered read_batches(const Dataset& data, const LoaderOptions& options, double seconds,
                       bool one_epoch) {
  Delivered delivered;
  Loader loader(data, options);
  Batch batch;
  const Stopwatch stopwatch;
  do {
    Loader::Pass pass = loader.start_pass();
    while (delivered.seconds < seconds && pass.next(batch)) {
      delivered.add(batch);
      delivered.seconds = stopwatch.seconds();
    }
  } while (!one_epoch && delivered.seconds < seconds);
  return delivered;
}

class Benchmark {
 public:
  Benchmark(const BenchCommand& command, std::vector<ShardInfo> shards)
      : command_(command), shards_(std::move(shards)) {
    has_remote_data_ = std::erase_if(shards_, is_remote) != 0;
    if (!has_remote_data_ || !command.cold) return;
    RemoteOptions options = *detail::RemoteScope::current();
    options.cache_size_bytes = 0;
    without_disk_cache_.emplace(std::move(options));
  }

  std::string open_text() {
    std::vector<double> times;
    const Stopwatch all;
    do {
      if (command_.cold) make_cold();
      const Stopwatch stopwatch;
      const Dataset data = command_.source.open();
      if (data.has_sample_axis() && data.size() > 0) data.gather(std::vector<std::int64_t>{0});
      times.push_back(stopwatch.seconds());
    } while (times.size() < kOpenRepeats && all.seconds() < command_.seconds);
    std::ranges::sort(times);
    return fmt::format("open and first sample: {} (median of {})\n",
                       duration_text(times[times.size() / 2]), times.size());
  }

  std::string rates_text() {
    const std::pair<const char*, Shuffle> shuffles[] = {
        {"none", Shuffle::none}, {"full", Shuffle::full}, {"blocks", Shuffle::blocks}};
    std::vector<TableRow> rows{
        {"shuffle", "batch", "samples/s", "entries/s", "bytes/s", "per batch"}};
    for (const auto& [name, shuffle] : shuffles) {
      for (const std::int64_t batch_size : command_.batch_sizes) {
        ProgressScope::report(
            {"measuring", rows.size() - 1, std::size(shuffles) * command_.batch_sizes.size()});
        const Delivered got =
            measure({.batch_size = batch_size, .shuffle = shuffle, .threads = command_.threads});
        rows.push_back({name, count_text(batch_size), rate_text(got.samples / got.seconds),
                        rate_text(got.entries / got.seconds), size_text(got.bytes / got.seconds),
                        duration_text(got.seconds / got.batches)});
      }
    }
    return table_text("<>>>>>", rows);
  }

  std::string cache_text() const {
    if (!has_remote_data_) return page_cache_text();
    return (command_.cold ? "cold: the disk cache was off, so every run read the store\n"
                          : "warm: what an earlier run had fetched came from the disk cache\n") +
           (shards_.empty() ? "" : "local files, " + page_cache_text());
  }

 private:
  std::string page_cache_text() const {
    if (!command_.cold) {
      return fmt::format("warm: {} of the data is in the page cache\n",
                         percent_text(cached_share(shards_)));
    }
    if (most_cached_ <= kColdShare) {
      return fmt::format("cold: evicted before each run, which left at most {} in the page cache\n",
                         percent_text(most_cached_));
    }
    return fmt::format(
        "NOT confirmed cold: {} seems to stay in the page cache. The data is on a\n"
        "file system in memory, is mapped by another process, or belongs to another user.\n",
        percent_text(most_cached_));
  }

  void make_cold() {
    double share = 1;
    for (int tries = 0; tries < kEvictionTries && share > kColdShare; ++tries) {
      // Pages that the last run asked for may still be on their way in.
      std::this_thread::sleep_for(std::chrono::milliseconds(10 * tries * tries));
      evict(shards_);
      share = cached_share(shards_);
    }
    most_cached_ = std::max(most_cached_, share);
  }

  Delivered measure(const LoaderOptions& options) {
    if (command_.cold) {
      make_cold();
      return read_batches(command_.source.open(), options, command_.seconds, /*one_epoch=*/true);
    }
    if (!warm_data_) {
      warm_data_ = command_.source.open();
      read_batches(*warm_data_, {.batch_size = 512}, 10 * command_.seconds, /*one_epoch=*/true);
    }
    return read_batches(*warm_data_, options, command_.seconds, /*one_epoch=*/false);
  }

  const BenchCommand& command_;
  std::vector<ShardInfo> shards_;  // The local ones.
  bool has_remote_data_ = false;
  std::optional<detail::RemoteScope> without_disk_cache_;
  std::optional<Dataset> warm_data_;
  double most_cached_ = 0;
};

}  // namespace

int execute(const BenchCommand& command) {
  std::vector<ShardInfo> shards;
  bool has_batches = false;
  {
    // Closed again at once, since mapped pages cannot be evicted.
    const Dataset data = command.source.open();
    shards = files_of(data);
    has_batches = data.has_sample_axis() && data.size() > 0;
    print(fmt::format("{}: {}\n{}, checksums on, {}\n\n", detail::escaped(command.source.name()),
                      extent_text(data),
                      std::ranges::all_of(shards, is_remote) && !shards.empty()
                          ? "ranges of a store"
                          : io_text(command.source.io),
                      count_text(command.threads, "background thread", "background threads")));
  }
  Benchmark benchmark(command, std::move(shards));
  if (!print(benchmark.open_text() + '\n')) return kExitFine;
  print(has_batches ? benchmark.rates_text() : "there are no samples to make batches of\n");
  print('\n' + benchmark.cache_text());
  return kExitFine;
}

}  // namespace spmap::cli
