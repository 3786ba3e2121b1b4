// The reads that fetch and verify pages, which later ones skip.

#include <fcntl.h>

#include <algorithm>

#include "io/file.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

class FirstTouch : public StorageTest {
 protected:
  static constexpr std::int64_t kSamples = 300;
  static constexpr std::int64_t kWidth = 1100;

  /// Values that do not pack, so that each sample spans several pieces and can be found in the
  /// file.
  void SetUp() override {
    Numbers numbers(kSamples * kWidth);
    for (std::int64_t& number : numbers) number = (1 + random.below(INT64_MAX - 1)) * sign();
    batch_ = {
        {"x", to_format(Tensor::dense({kSamples, kWidth}, numbers), {.layout = Layout::csr})}};
    stored(batch_);
  }

  void damage_the_middle_of(std::int64_t sample) const {
    const auto value = std::as_bytes(
        batch_["x"].values.as<std::int64_t>().subspan(sample * kWidth + kWidth / 2, 1));
    const Bytes file = read_file(path);
    const auto found = std::search(file.begin(), file.end(), value.begin(), value.end());
    ASSERT_NE(found, file.end());
    flip_byte(path, found - file.begin());
  }

  Dataset open_cold() const {
    const detail::File file = detail::File::open(path, O_RDONLY);
    file.sync();
    EXPECT_EQ(posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED), 0);
    return reopen();
  }

  void expect_samples(const Dataset& data, const Numbers& rows) const {
    EXPECT_TRUE(same(data.gather(rows), take(batch_, rows)));
  }

 private:
  std::int64_t sign() { return random.below(2) * 2 - 1; }

  Batch batch_;
};
FOR_EACH_STORAGE(FirstTouch);

TEST_P(FirstTouch, NamesTheDamagedSampleWhereverItIsInTheBatch) {
  damage_the_middle_of(70);
  for (const Numbers& rows : {Numbers{70}, {70, 3}, {3, 70}, {3, 9, 3, 70, 70, 200}}) {
    const Dataset data = reopen();
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_ERROR(data.gather(rows), corrupt, path, "sample 70: the checksum");
    }
    expect_samples(data, {3, 9, 69, 71, 200});
  }
}

TEST_P(FirstTouch, ADamagedSampleIsRefusedEachTimeItIsViewed) {
  damage_the_middle_of(70);
  const Field x = reopen()["x"];
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(x.view(69).values.size(), kWidth);
    EXPECT_ERROR(x.view(70), corrupt, path, "sample 70: the checksum");
  }
}

// A cold batch of this size is fetched and verified on two threads.
TEST_P(FirstTouch, ColdBatchesAreRightOrRefused) {
  Numbers rows = random.permutation(kSamples);
  expect_samples(open_cold(), rows);
  for (const std::int64_t damaged : {20, 280}) {
    damage_the_middle_of(damaged);
    const Dataset data = open_cold();
    EXPECT_ERROR(data.gather(rows), corrupt, path, "sample " + std::to_string(damaged) + ":");
    std::erase(rows, damaged);
    expect_samples(data, rows);
  }
}

}  // namespace
}  // namespace spmap::test
