// What a gather costs, and what it refuses, when the source has no mapping.

#include <algorithm>
#include <thread>

#include "dataset/prefetcher.hpp"
#include "support/intercepted_calls.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

/// No thread ever waits for it. Otherwise a page fault in the test's own code would make the file
/// look cold, and the gathers after it would read their pointers once more, to prefetch.
class CachedDisk : public InterceptedCalls {
 public:
  rusage thread_usage() noexcept override { return {}; }
};

class Pread : public FileTest {
 protected:
  static constexpr std::int64_t kSamples = 400;
  static constexpr std::int64_t kWidth = 1500;

  /// Values that do not pack, so that the file has several pages of checksums, and no two of the
  /// samples that the tests choose share a piece.
  void SetUp() override {
    Numbers numbers(kSamples * kWidth);
    for (std::int64_t& number : numbers)
      number = (1 + random.below(INT64_MAX - 1)) * (random.below(2) * 2 - 1);
    tensor_ = to_format(Tensor::dense({kSamples, kWidth}, numbers), {.layout = Layout::csr});
    save(path, tensor_, {.encoding = Encoding::packed, .sync = false});
  }

  int calls_to_gather(const Field& field, const Numbers& rows) const {
    const CachedDisk calls;
    EXPECT_TRUE(same(field.gather(rows), take(tensor_, rows)));
    return calls.count();
  }

  Tensor tensor_;
};

TEST_F(Pread, APackedSampleCostsOneCallBesideThoseForThePointers) {
  const Field x = open(path, {.io = Io::pread})["x"];
  calls_to_gather(x, range(0, kSamples));  // Reads the checksums.
  constexpr int kPointerCalls = 1;
  EXPECT_EQ(calls_to_gather(x, {301}), kPointerCalls + 1);
  EXPECT_EQ(calls_to_gather(x, {390, 7, 200, 100, 7}), kPointerCalls + 4);
}

TEST_F(Pread, NeighboursShareACallInAnyOrder) {
  const Field x = open(path, {.verify = false, .io = Io::pread})["x"];
  calls_to_gather(x, {0});  // The first gather also finds out whether the file is cold.
  EXPECT_EQ(calls_to_gather(x, {14, 11, 13, 10, 12}), 2);
}

TEST_F(Pread, AFailedReadNamesItsSample) {
  class BadSector : public InterceptedCalls {
   public:
    explicit BadSector(off_t byte) : byte_(byte) {}
    ssize_t pread(int descriptor, void* data, std::size_t size, off_t offset) override {
      if (offset > byte_ || offset + static_cast<off_t>(size) <= byte_) {
        return InterceptedCalls::pread(descriptor, data, size, offset);
      }
      errno = EIO;
      return -1;
    }

   private:
    off_t byte_;
  };
  const Field x = open(path, {.io = Io::pread})["x"];
  const auto value = std::as_bytes(tensor_.values.as<std::int64_t>().subspan(70 * kWidth + 750, 1));
  const Bytes file = read_file(path);
  const BadSector calls(std::search(file.begin(), file.end(), value.begin(), value.end()) -
                        file.begin());
  const Error error = error_of([&] { x.gather(Numbers{3, 69, 70, 71, 200}); }).value();
  EXPECT_EQ(error.system_error_number(), EIO);
  EXPECT_EQ(error.file(), path.string());
  EXPECT_EQ(error.field(), "x");
  EXPECT_EQ(error.sample(), 70);
}

TEST_F(Pread, NeverReturnsTheSamplesOfAFileThatWasCopiedOverIt) {
  const Bytes other =
      serialize(take(tensor_, random.permutation(kSamples)), {.encoding = Encoding::packed});
  const Bytes own = read_file(path);
  for (const Io io : {Io::pread, Io::direct}) {
    write_file(path, own);
    const Field fresh = open(path, {.io = io})["x"];
    const Field used = open(path, {.io = io})["x"];
    used.load();
    write_file(path, other);
    EXPECT_ERROR(fresh.gather(range(0, kSamples)), corrupt, path, "changed after it was opened");
    EXPECT_ERROR(used.gather(range(0, kSamples)), corrupt, path, "checksum");
  }
}

TEST_F(Pread, NoticesAFileSystemThatIsSlowThoughItCountsNoBlocks) {
  class Fuse : public InterceptedCalls {
    int before(Call /*call*/, int /*number*/) override {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return 0;
    }
    rusage thread_usage() noexcept override {
      rusage only_sleeps{};
      only_sleeps.ru_nvcsw = InterceptedCalls::thread_usage().ru_nvcsw;
      return only_sleeps;
    }
  };
  const Dataset data = open(path, {.io = Io::pread});
  const auto is_cold_after = [&](int gathers) {
    for (int i = 0; i < gathers; ++i) data.gather(Numbers{7, 300});
    return detail::Prefetcher(data).is_cold();
  };
  {
    const Fuse calls;
    EXPECT_TRUE(is_cold_after(3));
  }
  const CachedDisk calls;
  EXPECT_FALSE(is_cold_after(100));
}

}  // namespace
}  // namespace spmap::test
