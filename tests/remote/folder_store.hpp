#pragma once

// A Store over a local folder, which counts its requests and lets a test disturb them.

#include <algorithm>
#include <fstream>
#include <functional>
#include <mutex>
#include <utility>

#include "core/threads.hpp"
#include "spmap/spmap.hpp"
#include "support/storage.hpp"

namespace spmap::test {

/// "test://a/b" is the file a/b of the folder.
class FolderStore final : public Store {
 public:
  /// True if it has dealt with the request.
  using Disturbance = std::function<bool(const std::shared_ptr<RangeRequest>&)>;

  explicit FolderStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void start_read(std::shared_ptr<RangeRequest> request) override {
    ++requests;
    std::unique_lock lock(mutex());
    const Disturbance disturbance = disturbance_;
    lock.unlock();
    if (!disturbance || !disturbance(request)) answer(*request);
  }

  void disturb(Disturbance disturbance) {
    const std::lock_guard lock(mutex());
    disturbance_ = std::move(disturbance);
  }

  /// With `flips`, one byte is damaged on its way.
  void answer(RangeRequest& request, bool flips = false) {
    const std::filesystem::path path = folder_ / request.url().substr(std::size("test://") - 1);
    if (!std::filesystem::is_regular_file(path)) return request.fail(StoreFailure::missing, "404");
    std::ifstream file(path, std::ios::binary);
    const std::uint64_t size_bytes = std::filesystem::file_size(path);
    Bytes found(
        std::min(request.size_bytes(), size_bytes - std::min(size_bytes, request.offset())));
    file.seekg(static_cast<std::streamoff>(request.offset()));
    file.read(reinterpret_cast<char*>(found.data()), std::ssize(found));
    if (flips) found[found.size() - 1] = ~found.back();
    bytes += found.size();
    request.append(found);
    request.finish();
  }

  void forget_counts() { requests = bytes = 0; }

  std::atomic<std::uint64_t> requests = 0;
  std::atomic<std::uint64_t> bytes = 0;

 private:
  static std::mutex& mutex() { return detail::process_mutex<FolderStore>(); }

  std::filesystem::path folder_;
  Disturbance disturbance_;
};

/// `path` is also kUrl in the store.
class RemoteTest : public FileTest {
 protected:
  static constexpr const char* kUrl = "test://data.spmap";
  static constexpr std::int64_t kSamples = 6000;

  /// About 1 kB for each sample, whose "y" is its number. Seeds give files of one layout.
  static Batch samples(std::uint64_t seed = 1, std::int64_t count = kSamples) {
    constexpr std::int64_t kEntries = 125;
    std::vector<std::int32_t> pointers{0};
    std::vector<std::int32_t> indices;
    std::vector<float> values;
    for (std::int64_t i = 0; i < count * kEntries; ++i) {
      indices.push_back(static_cast<std::int32_t>(i % kEntries * 8 + i / kEntries % 8));
      values.push_back(static_cast<float>(i + static_cast<std::int64_t>(seed)));
      if (i % kEntries == kEntries - 1) pointers.push_back(static_cast<std::int32_t>(i + 1));
    }
    return {{"x", Tensor::csr({count, 1000}, std::move(pointers), std::move(indices),
                              std::move(values))},
            {"y", Tensor::dense({count}, range(0, count))}};
  }

  Dataset open_remote(const std::filesystem::path& url = kUrl) const {
    return open(url, {.remote = remote});
  }

  /// Checks each batch of an epoch against the local data, and returns how many samples came.
  static std::int64_t check_epoch(const Dataset& data, const Dataset& local,
                                  const LoaderOptions& options) {
    Loader loader(data, options);
    Loader::Pass pass = loader.start_pass();
    std::int64_t count = 0;
    for (Batch batch; pass.next(batch); count += batch["y"].samples()) {
      EXPECT_TRUE(same(batch, local.gather(batch["y"].values.as<std::int64_t>())));
    }
    return count;
  }

  std::vector<std::filesystem::path> cache_files() const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(remote.cache_dir)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    return files;
  }

  std::shared_ptr<FolderStore> store = std::make_shared<FolderStore>(directory.path());
  RemoteOptions remote{.store = store, .cache_dir = directory / "cache"};
  LoaderOptions blocks{
      .batch_size = 500, .shuffle = Shuffle::blocks, .run_samples = 150, .window_runs = 4};
};

}  // namespace spmap::test
