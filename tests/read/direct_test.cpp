// Io::direct: what it reads and holds, and how it meets faults. Every test also passes where
// io_uring or O_DIRECT is refused, through the fallback.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <thread>

#include "dataset/prefetcher.hpp"
#include "dataset/view.hpp"
#include "spmap/loader.hpp"
#include "spmap/progress.hpp"
#include "support/intercepted_calls.hpp"
#include "support/process.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

/// Watches and disturbs the reads, whether the ring or pread makes them.
class WatchedDisk : public InterceptedCalls {
 public:
  std::atomic<int> reads = 0;
  std::atomic<int> ring_reads = 0;
  std::atomic<int> cached_reads = 0;
  std::atomic<int> stalled_reads = 0;
  std::atomic<std::int64_t> read_bytes = 0;

  std::atomic<off_t> bad_byte = -1;
  std::atomic<bool> cuts_reads_short = false;
  std::atomic<bool> refuses_direct_open = false;
  std::atomic<bool> refuses_direct_reads = false;
  std::atomic<bool> stalls = false;
  std::atomic<std::uint64_t> available_bytes = std::uint64_t{4} << 30;

  int open(const char* path, int flags, mode_t mode) override {
    if ((flags & O_DIRECT) == 0 || !refuses_direct_open)
      return InterceptedCalls::open(path, flags, mode);
    errno = EINVAL;
    return -1;
  }
  ssize_t pread(int descriptor, void* data, std::size_t size, off_t offset) override {
    const bool is_direct = (fcntl(descriptor, F_GETFL) & O_DIRECT) != 0;
    return disturb(data, size, offset, is_direct,
                   InterceptedCalls::pread(descriptor, data, size, offset));
  }
  ssize_t finish_ring_read(void* data, std::size_t size, off_t offset, int result) override {
    ++ring_reads;
    return disturb(data, size, offset, true,
                   InterceptedCalls::finish_ring_read(data, size, offset, result));
  }
  std::uint64_t recent_available_memory_bytes() override { return available_bytes; }

 private:
  /// What a read does not report as read, it spoils.
  ssize_t disturb(void* data, std::size_t size, off_t offset, bool is_direct, ssize_t count) {
    ++reads;
    if (!is_direct) ++cached_reads;
    if (stalls) ++stalled_reads;
    while (stalls) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (count <= 0) return count;
    read_bytes += count;
    if (cuts_reads_short) count = (count + 1) / 2;
    const bool is_bad = offset <= bad_byte && bad_byte < offset + static_cast<off_t>(size);
    if (is_bad || (is_direct && refuses_direct_reads)) count = -1;
    std::fill(static_cast<char*>(data) + std::max<ssize_t>(count, 0),
              static_cast<char*>(data) + size, 'x');
    errno = is_bad ? EIO : EINVAL;
    return count;
  }
};

class Direct : public FileTest {
 protected:
  static constexpr std::int64_t kSamples = 3000;
  static constexpr std::int64_t kWidth = 100;

  /// "x" has values that do not pack, so a sample takes a fifth of a piece. "y" is its number.
  void SetUp() override {
    Numbers numbers(kSamples * kWidth);
    for (std::int64_t& number : numbers) number = -1 - random.below(INT64_MAX - 1);
    batch_ = {{"x", to_format(Tensor::dense({kSamples, kWidth}, numbers), {.layout = Layout::csr})},
              {"y", Tensor::dense({kSamples}, range(0, kSamples))}};
    save(path, batch_, {.encoding = Encoding::packed, .sync = false});
    // Reads may still be in flight when a test ends, so the disk outlives it.
    static auto* const disks = new std::vector<WatchedDisk*>();
    disk_ = disks->emplace_back(new WatchedDisk());
  }
  void TearDown() override {
    disk_->stalls = false;
    detail::replace_system_calls(nullptr);
  }

  Dataset opened(bool verify = true) const {
    return open(path, {.verify = verify, .io = Io::direct});
  }

  /// With its pointers, checksums and small fields in the cache.
  Dataset used() const {
    Dataset data = opened();
    read_all(data);
    return data;
  }

  bool is_right(const Batch& batch) const {
    const Rows rows = batch["y"].values.as<std::int64_t>();
    return same(batch, take(batch_, Numbers(rows.begin(), rows.end())));
  }
  void expect_right_gather(const Dataset& data) {
    const Numbers rows = random.rows(200, kSamples);
    EXPECT_TRUE(same(data.gather(rows), take(batch_, rows)));
  }
  /// The samples in the next batches of the pass, which must be right.
  std::int64_t take_right_batches(Loader::Pass& pass, std::int64_t most = kSamples) const {
    std::int64_t samples = 0;
    for (Batch batch; most-- > 0 && pass.next(batch); samples += batch.samples())
      EXPECT_TRUE(is_right(batch));
    return samples;
  }
  static LoaderOptions options_for(Shuffle shuffle, int threads = 0) {
    return {.batch_size = 100,
            .shuffle = shuffle,
            .threads = threads,
            .run_samples = 50,
            .window_runs = 8};
  }
  void expect_right_epoch(const Dataset& data, const LoaderOptions& options) const {
    Loader::Pass pass = Loader(data, options).start_pass();
    EXPECT_EQ(take_right_batches(pass), kSamples);
  }
  void expect_right_reads(const Dataset& data, int threads = 0) {
    expect_right_gather(data);
    for (const Shuffle shuffle : kShuffles) expect_right_epoch(data, options_for(shuffle, threads));
    EXPECT_TRUE(same(data["x"].load(), batch_["x"]));
  }

  off_t byte_within(std::int64_t sample) const {
    const auto value = std::as_bytes(
        batch_["x"].values.as<std::int64_t>().subspan(sample * kWidth + kWidth / 2, 1));
    const Bytes file = read_file(path);
    return std::search(file.begin(), file.end(), value.begin(), value.end()) - file.begin();
  }
  std::int64_t file_bytes() const {
    return static_cast<std::int64_t>(std::filesystem::file_size(path));
  }

  /// Asks the system, not the library.
  bool has_o_direct() const {
    struct statfs system {};
    if (statfs(path.c_str(), &system) != 0 || system.f_type == TMPFS_MAGIC) return false;
    alignas(4096) std::array<std::byte, 4096> sector{};
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_DIRECT);
    if (descriptor < 0) return false;
    const bool reads = ::read(descriptor, sector.data(), sector.size()) > 0;
    close(descriptor);
    return reads;
  }

  void wait_for_a_stalled_read() const {
    while (disk_->stalled_reads == 0) std::this_thread::yield();
  }

  static constexpr Shuffle kShuffles[] = {Shuffle::none, Shuffle::full, Shuffle::blocks};
  Batch batch_;
  WatchedDisk* disk_ = nullptr;
};

/// Has one system call fail from now on, in this thread and those that it starts.
bool forbid(unsigned call, unsigned error_number) {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error_number),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(filter), filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST_F(Direct, APackedSampleAndItsLabelAreOneRead) {
  const Dataset data = used();
  const int before = disk_->reads;
  const Numbers rows{2900, 7, 1500, 800, 7};
  EXPECT_TRUE(same(data.gather(rows), take(batch_, rows)));
  EXPECT_EQ(disk_->reads - before, 4);
}

// Every other test would pass through the fallback too.
TEST_F(Direct, TheRingMakesTheReadsWhereTheSystemAllowsIt) {
  std::array<std::uint64_t, 32> parameters{};
  const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 256, parameters.data()));
  if (ring < 0) GTEST_SKIP() << "io_uring is forbidden";
  close(ring);
  if (!has_o_direct()) GTEST_SKIP() << "O_DIRECT is refused";
  const Dataset data = used();
  disk_->reads = disk_->ring_reads = disk_->cached_reads = 0;
  expect_right_gather(data);
  EXPECT_GT(disk_->ring_reads, 100);
  EXPECT_EQ(disk_->reads, disk_->ring_reads);
  EXPECT_EQ(disk_->cached_reads, 0);
}

// It takes several rounds of reads, and the samples are copied out of all but the last.
TEST_F(Direct, ALargeGatherOfSmallSamplesIsRight) {
  constexpr std::int64_t kRows = 300'000;
  const Tensor tensor = Tensor::dense({kRows, 8}, range(0, 8 * kRows));
  save(path, tensor, {.sync = false});
  Numbers rows;
  for (std::int64_t row = kRows - 1; row >= 0; row -= 50) rows.push_back(row);
  EXPECT_TRUE(same(opened()["x"].gather(rows), take(tensor, rows)));
  flip_byte(path, 1 << 20);
  EXPECT_ERROR(opened()["x"].gather(rows), corrupt, path, "checksum");
}

TEST_F(Direct, AGatherTakesWhatWasReadAheadUntilThatIsDropped) {
  const Dataset data = used();
  const Numbers rows{2900, 7, 1500};
  const int before = disk_->reads;
  {
    const detail::Hold hold = detail::Prefetcher(data).hold_rows(rows);
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(same(data.gather(rows), take(batch_, rows)));
    EXPECT_EQ(disk_->reads - before, 3);
  }
  data.gather(rows);
  EXPECT_EQ(disk_->reads - before, 6);
}

TEST_F(Direct, PassesInRunsReadTheFileAboutOnceAndHoldTwoWindows) {
  const Dataset data = used();
  const std::uint64_t room_bytes = detail::Hold::room_bytes();
  Loader loader(data, options_for(Shuffle::blocks));
  disk_->read_bytes = 0;
  std::uint64_t most_held_bytes = 0;
  for (const Batch& batch : loader) {
    EXPECT_TRUE(is_right(batch));
    most_held_bytes = std::max(most_held_bytes, room_bytes - detail::Hold::room_bytes());
  }
  // A run is ten pieces, and shares one at each end.
  const std::int64_t window_bytes = file_bytes() * 8 * 50 / kSamples * 12 / 10;
  EXPECT_GT(most_held_bytes, window_bytes);
  EXPECT_LT(most_held_bytes, 3 * window_bytes);  // The thread that verifies may lag by one.
  EXPECT_LT(disk_->read_bytes, file_bytes() * 12 / 10);
  EXPECT_EQ(detail::Hold::room_bytes(), room_bytes);

  disk_->reads = 0;
  expect_right_epoch(data, options_for(Shuffle::none));
  EXPECT_TRUE(same(data["x"].load(), batch_["x"]));
  EXPECT_LE(disk_->reads, 8);
}

TEST_F(Direct, AWorkerReadsAheadOnlyForItsOwnSteps) {
  const Dataset data = used();
  const Loader loader(data, {.batch_size = 1, .shuffle = Shuffle::full});
  const std::uint64_t room_bytes = detail::Hold::room_bytes();
  disk_->reads = 0;
  for (std::int64_t step = 3; step < kSamples; step += 10) {
    EXPECT_TRUE(is_right(loader.batch_at(0, 0, step)));
    if (step == 53) {
      EXPECT_LT(detail::Hold::room_bytes(), room_bytes);
    }
  }
  EXPECT_LE(disk_->reads, kSamples / 10 * 11 / 10);
}

TEST_F(Direct, WithLittleMemoryItStaysWithinItsLimits) {
  const std::uint64_t kept_limit_bytes = 3 * detail::kPieceBytes;
  disk_->available_bytes = 32 * kept_limit_bytes;
  const Dataset data = opened();
  expect_right_reads(data, 2);
  // The labels alone are twice what may be kept, so most must be read again.
  data["y"].gather(range(0, kSamples));
  disk_->read_bytes = 0;
  data["y"].gather(range(0, kSamples));
  EXPECT_GE(disk_->read_bytes, kSamples * 8 - kept_limit_bytes);

  const std::pair<std::int64_t, std::int64_t> all(0, kSamples);
  const detail::Hold hold = detail::Prefetcher(data).hold({&all, 1});
  std::uint64_t held_bytes = 0;
  for (const auto& range : hold.ranges()) held_bytes += range->end - range->first;
  EXPECT_LE(held_bytes, disk_->available_bytes / 4);
}

TEST_F(Direct, SmallHoldsBetweenOtherReadsStayWithinTheLimit) {
  // The memory of direct reads is all that a forked child does not get.
  const auto sector_bytes = [] {
    std::ifstream areas("/proc/self/smaps");
    std::uint64_t total_kib = 0;
    std::uint64_t size_kib = 0;
    for (std::string word; areas >> word;) {
      if (word == "Size:") areas >> size_kib;
      if (word == "dc") total_kib += size_kib;
    }
    return total_kib << 10U;
  };
  disk_->available_bytes = 32 << 20;
  const Dataset data = used();
  const Loader loader(data, {.batch_size = 1, .shuffle = Shuffle::full});
  const std::uint64_t before = sector_bytes();
  for (std::int64_t step = 0; step < 60; ++step) {
    EXPECT_TRUE(is_right(loader.batch_at(0, 0, step)));
    data.gather(range(0, kSamples));
  }
  // The limits for what is read ahead, and for the buffers of later reads.
  EXPECT_LE(sector_bytes(), before + disk_->available_bytes / 4 + (24 << 20) + (40 << 20));
}

TEST_F(Direct, ThreadsShareOneDatasetAndOneLoader) {
  const Dataset data = opened();
  std::vector<std::future<void>> readers;
  for (const Shuffle shuffle : kShuffles) {
    const auto loader = std::make_shared<const Loader>(data, options_for(shuffle));
    readers.push_back(std::async(
        std::launch::async, [&, shuffle] { expect_right_epoch(data, options_for(shuffle, 3)); }));
    for (const std::int64_t first : {0, 1}) {
      readers.push_back(std::async(std::launch::async, [&, loader, first] {
        for (std::int64_t step = first; step < loader->size(); step += 2)
          EXPECT_TRUE(is_right(loader->batch_at(0, 0, step)));
      }));
    }
  }
  for (std::future<void>& reader : readers) reader.get();
}

TEST_F(Direct, ShortReadsAreFinished) {
  disk_->cuts_reads_short = true;
  expect_right_reads(opened(false));
}

TEST_F(Direct, ABadSectorOrPieceCostsOnlyTheBatchesThatNeedIt) {
  const off_t byte = byte_within(1234);
  for (const ErrorCode code : {ErrorCode::io, ErrorCode::corrupt}) {
    disk_->bad_byte = code == ErrorCode::io ? byte : -1;
    if (code == ErrorCode::corrupt) flip_byte(path, byte);
    for (const Shuffle shuffle : kShuffles) {
      Loader loader(opened(), options_for(shuffle));
      Loader::Pass pass = loader.start_pass();
      int lost = 0;
      for (std::int64_t step = 0; step < kSamples / 100; ++step) {
        const auto error = error_of([&] { take_right_batches(pass, 1); });
        if (!error) continue;
        ++lost;
        EXPECT_EQ(error->code(), code);
        EXPECT_EQ(error->system_error_number(), code == ErrorCode::io ? EIO : 0);
        EXPECT_EQ(error->file(), path.string());
        EXPECT_NEAR(error->sample().value(), 1234, 6);  // These share its piece.
        EXPECT_EQ(std::ranges::count(loader.rows_at(0, 0, step), error->sample()), 1);
      }
      EXPECT_GE(lost, 1);
    }
    const CheckReport report = opened().check();
    ASSERT_EQ(report.damage.size(), 1U);
    EXPECT_NEAR(report.damage[0].first_sample, 1234, 6);
  }
}

TEST_F(Direct, AFileThatIsCutShortOrWrittenOverDuringAPassIsAnError) {
  const Bytes own = read_file(path);
  const Bytes other =
      serialize(take(batch_, random.permutation(kSamples)), {.encoding = Encoding::packed});
  for (const Bytes& later : {Bytes(own.begin(), own.begin() + 5000), other}) {
    for (const Shuffle shuffle : {Shuffle::full, Shuffle::blocks}) {
      write_file(path, own);
      Loader::Pass pass = Loader(opened(), options_for(shuffle)).start_pass();
      take_right_batches(pass, 1);
      write_file(path, later);
      EXPECT_ERROR(take_right_batches(pass), corrupt, path);
    }
  }
}

TEST_F(Direct, FallsBackWhereODirectIsRefusedAtOpenOrAtTheFirstRead) {
  disk_->refuses_direct_open = true;
  expect_right_reads(opened(false));
  disk_->refuses_direct_open = false;
  disk_->refuses_direct_reads = true;
  const Dataset data = opened(false);
  expect_right_reads(data);
  disk_->ring_reads = 0;
  expect_right_gather(data);
  EXPECT_EQ(disk_->ring_reads, 0);
}

TEST_F(Direct, FallsBackWhereIoUringIsForbidden) {
  for (const unsigned call : {SYS_io_uring_setup, SYS_io_uring_enter}) {
    Child child([&] {
      // A system without seccomp is a sandbox itself.
      const bool is_forbidden = forbid(call, EPERM);
      disk_->ring_reads = 0;
      expect_right_reads(opened(false));
      EXPECT_TRUE(disk_->ring_reads == 0 || !is_forbidden);
    });
    EXPECT_EQ(child.wait(), 0) << call;
  }
}

TEST_F(Direct, ReadsOfManyShardsShareFewDescriptors) {
  const auto shards = directory / "shards";
  save(shards, batch_, {.encoding = Encoding::packed, .sync = false, .shard_size_bytes = 16'000});
  Child child([&] {
    const rlimit limit{64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    const Dataset data = open(shards, {.io = Io::direct});
    EXPECT_GT(data.shards().size(), 128U);
    expect_right_reads(data);
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(Direct, AForkedChildDoesNotWaitForItsParentsReads) {
  const Dataset data = used();
  const Numbers rows = random.rows(500, kSamples);
  disk_->stalls = true;
  detail::Hold hold = detail::Prefetcher(data).hold_rows(rows);
  wait_for_a_stalled_read();
  Child child([&] {
    disk_->stalls = false;
    EXPECT_TRUE(same(data.gather(rows), take(batch_, rows)));
    hold = {};
    expect_right_gather(data);
  });
  EXPECT_EQ(child.wait(), 0);
  disk_->stalls = false;
  EXPECT_TRUE(same(data.gather(rows), take(batch_, rows)));
}

TEST_F(Direct, WhatItsParentHoldsTakesNoRoomInAForkedChild) {
  const Dataset data = used();
  const std::uint64_t room_bytes = detail::Hold::room_bytes();
  detail::Hold hold = detail::Prefetcher(data).hold_rows(random.rows(500, kSamples));
  ASSERT_LT(detail::Hold::room_bytes(), room_bytes);
  Child child([&] {
    EXPECT_EQ(detail::Hold::room_bytes(), room_bytes);
    hold = {};
    EXPECT_EQ(detail::Hold::room_bytes(), room_bytes);
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(Direct, APassGoesOnInBothProcessesAfterFork) {
  for (const Shuffle shuffle : kShuffles) {
    Loader::Pass pass =
        Loader(opened(), options_for(shuffle, shuffle == Shuffle::full ? 2 : 0)).start_pass();
    const std::int64_t left = kSamples - take_right_batches(pass, 2);
    Child child([&] { EXPECT_EQ(take_right_batches(pass), left); });
    EXPECT_EQ(take_right_batches(pass), left);
    EXPECT_EQ(child.wait(), 0);
  }
}

TEST_F(Direct, ThreadsThatWaitForAStalledDiskCanBeCancelled) {
  const Dataset data = used();
  std::atomic<bool> cancelled = false;
  disk_->stalls = true;
  auto reader = std::async(std::launch::async, [&] {
    const CancelScope scope(cancelled);
    return error_of([&] { data.gather(Numbers{5, 1000, 2000}); });
  });
  wait_for_a_stalled_read();
  cancelled = true;
  EXPECT_EQ(reader.get().value().system_error_number(), ECANCELED);
  disk_->stalls = false;
  expect_right_gather(data);
}

TEST_F(Direct, ThreadsFinishTheReadsOfADatasetThatIsGone) {
  {
    const Dataset data = used();
    disk_->stalls = true;
    const detail::Hold hold = detail::Prefetcher(data).hold_rows(random.rows(500, kSamples));
    wait_for_a_stalled_read();
  }
  disk_->stalls = false;
  const std::uint64_t room_bytes = detail::Hold::room_bytes();
  for (const Shuffle shuffle : kShuffles) {
    for (const int threads : {0, 2}) {
      Loader::Pass pass = Loader(opened(), options_for(shuffle, threads)).start_pass();
      EXPECT_EQ(take_right_batches(pass, 1), 100);
    }
  }
  EXPECT_EQ(detail::Hold::room_bytes(), room_bytes);
  expect_right_gather(opened());
}

TEST_F(Direct, ALoaderChoosesItOnlyPastRamAndOnlyIfTheUserChoseNothing) {
  const auto reads_of_an_epoch = [&](const Dataset& data) {
    const int before = disk_->reads;
    for (const Batch& batch : Loader(data, options_for(Shuffle::full)))
      EXPECT_TRUE(is_right(batch));
    return disk_->reads - before;
  };
  const Dataset data = open(path);
  EXPECT_EQ(reads_of_an_epoch(data), 0);
  disk_->available_bytes = file_bytes() * 3 / 2;
  EXPECT_EQ(reads_of_an_epoch(concatenate({data, data})), 0);
  disk_->available_bytes = file_bytes() / 2;
  EXPECT_EQ(reads_of_an_epoch(concatenate({data, data})) > 0, has_o_direct());
  EXPECT_EQ(reads_of_an_epoch(open(path, {.io = Io::mmap})), 0);
  EXPECT_EQ(reads_of_an_epoch(data.slice(0, kSamples / 4)), 0);
  EXPECT_EQ(reads_of_an_epoch(data) > 0, has_o_direct());

  save(directory / "shards", batch_, {.sync = false, .shard_size_bytes = 500'000});
  const Dataset shards = open(directory / "shards");
  read_all(shards);
  EXPECT_EQ(reads_of_an_epoch(shards) > 0, has_o_direct());
  expect_right_reads(shards);

  // The mapping still has the content that was opened.
  save(path, random.batch(5), {.sync = false});
  EXPECT_EQ(reads_of_an_epoch(data), 0);
}

}  // namespace
}  // namespace spmap::test
