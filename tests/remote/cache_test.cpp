// The disk cache: its bound, its privacy, and what happens when it is damaged or cannot be written.

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <thread>

#include "remote/folder_store.hpp"
#include "support/errors.hpp"
#include "support/intercepted_calls.hpp"
#include "support/process.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;

class RemoteCache : public RemoteTest {
 protected:
  void SetUp() override { save(path, samples(), {.sync = false}); }

  void check_remote_epoch(const Dataset& data) const {
    EXPECT_EQ(check_epoch(data, open(path), blocks), kSamples);
  }
  std::uintmax_t cache_bytes() const {
    std::uintmax_t total = 0;
    for (const fs::path& file : cache_files()) total += fs::file_size(file);
    return total;
  }
};

TEST_F(RemoteCache, StaysWithinItsSizeWhileProcessesShareIt) {
  for (const std::uint64_t size_bytes : {3'000'000, 500'000, 1}) {
    remote.cache_dir = directory / std::to_string(size_bytes);
    remote.cache_size_bytes = size_bytes;
    Child first([&] { check_remote_epoch(open_remote()); });
    Child second([&] { check_remote_epoch(open_remote()); });
    EXPECT_EQ(first.wait(), 0);
    EXPECT_EQ(second.wait(), 0);
    EXPECT_LE(cache_bytes(), size_bytes);
    EXPECT_EQ(cache_bytes() > 0, size_bytes > 1);
  }
}

TEST_F(RemoteCache, DropsWhatWasUsedLongestAgoAndNothingOfTheUsers) {
  remote.cache_size_bytes = 2'600'000;
  const auto requests_to_load = [&](const std::string& name) {
    const Dataset data = open_remote("test://" + name + ".spmap");
    store->forget_counts();
    data["x"].load();
    for (const fs::path& file : cache_files()) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    }
    return store->requests.load();
  };
  for (const char name : {'a', 'b', 'c'}) {
    save(directory / (name + std::string(".spmap")), samples(name, 1000), {.sync = false});
  }
  requests_to_load("a");
  const fs::path own = write_file(cache_files()[0].parent_path() / "notes.txt", "mine");
  requests_to_load("b");
  EXPECT_EQ(requests_to_load("a"), 0);
  requests_to_load("c");
  EXPECT_EQ(requests_to_load("a"), 0);
  EXPECT_GT(requests_to_load("b"), 0);
  EXPECT_EQ(read_text(own), "mine");
}

TEST_F(RemoteCache, IsKeyedByContentAndNotByUrl) {
  check_remote_epoch(open_remote());
  fs::copy_file(path, directory / "copy.spmap");
  const Dataset copy = open_remote("test://copy.spmap");
  store->forget_counts();
  check_remote_epoch(copy);
  EXPECT_EQ(store->requests, 0);
  save(path, samples(2), {.sync = false});
  check_remote_epoch(open_remote());
}

TEST_F(RemoteCache, DamageOfAnyKindIsFetchedAgain) {
  const std::vector<std::function<void(const fs::path&)>> damages = {
      [](const fs::path& file) { flip_byte(file, fs::file_size(file) / 2); },
      [](const fs::path& file) { flip_byte(file, 8); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 3); },
      [](const fs::path& file) { write_file(file, Bytes(fs::file_size(file), std::byte{1})); },
      [](const fs::path& file) { write_file(file, Bytes(fs::file_size(file))); },
      [](const fs::path& file) { fs::remove_all(file.parent_path().parent_path()); }};
  for (const auto& damage : damages) {
    const Dataset data = open_remote();
    check_remote_epoch(data);
    for (const fs::path& file : cache_files()) damage(file);
    check_remote_epoch(data);
    check_remote_epoch(open_remote());
    const Dataset mended = open_remote();
    store->forget_counts();
    check_remote_epoch(mended);
    EXPECT_EQ(store->requests, 0);
  }
}

TEST_F(RemoteCache, TheSegmentsOfAnotherFileDoNotPass) {
  check_remote_epoch(open_remote());
  std::vector<fs::path> others = cache_files();
  save(path, samples(2), {.sync = false});
  const std::string digest = open(path).digest();
  for (const fs::path& file : others) {
    if (file.extension() != ".segment") continue;
    fs::rename(file,
               file.parent_path() / (digest + file.filename().string().substr(digest.size())));
  }
  check_remote_epoch(open_remote());
}

TEST_F(RemoteCache, AFullDiskCostsOnlyTheCache) {
  struct FullDisk : InterceptedCalls {
    int before(Call call, int /*number*/) override { return call == Call::write ? ENOSPC : 0; }
  } const full_disk;
  check_remote_epoch(open_remote());
  EXPECT_LE(store->bytes, fs::file_size(path) * 13 / 10);
}

TEST_F(RemoteCache, OnlyItsUserCanEnterIt) {
  fs::create_directory(remote.cache_dir);
  fs::permissions(remote.cache_dir, fs::perms::all);
  const mode_t earlier = umask(0);
  check_remote_epoch(open_remote());
  umask(earlier);
  for (const auto& entry : fs::recursive_directory_iterator(remote.cache_dir)) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
  }
  const fs::path folder = cache_files()[0].parent_path();
  fs::rename(folder, directory / "elsewhere");
  fs::create_directory_symlink(directory / "elsewhere", folder);
  EXPECT_ERROR(open_remote(), io, folder, "this user's own", "cache_size of 0");
}

TEST_F(RemoteCache, ASizeOfZeroMakesNothing) {
  remote.cache_size_bytes = 0;
  check_remote_epoch(open_remote());
  EXPECT_FALSE(fs::exists(remote.cache_dir));
}

TEST_F(RemoteCache, AReaderThatHasStoppedHoldsUpNoOther) {
  const Dataset stopped = open_remote();
  std::atomic<bool> has_claimed = false;
  store->disturb([&](const auto& /*request*/) { return has_claimed = true; });
  std::atomic<bool> is_cancelled = false;
  const std::jthread reader([&] {
    const CancelScope scope(is_cancelled);
    EXPECT_ERROR(stopped["x"].load(), io, "interrupted");
  });
  while (!has_claimed) std::this_thread::yield();
  remote.store = std::make_shared<FolderStore>(directory.path());
  remote.timeout = std::chrono::milliseconds(300);
  check_remote_epoch(open_remote());
  is_cancelled = true;
}

}  // namespace
}  // namespace spmap::test
