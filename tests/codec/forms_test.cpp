// Runs, masks, counts, tables and scaled values: that the writer takes each where it pays, and that
// every kernel restores it.

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "codec/harness.hpp"
#include "codec/samples.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

using detail::ValueMode;

/// An even number of words, of which `percent` are `usual` and the others random.
Words mostly(std::uint64_t usual, unsigned percent, std::size_t count, std::mt19937_64& random) {
  Words words(count + count % 2);
  for (std::uint64_t& word : words) word = random() % 100 < percent ? usual : random();
  return words;
}

Numbers runs_of(std::size_t runs, std::int64_t most_length, std::mt19937_64& random) {
  Numbers indices;
  for (std::int64_t next = 0; runs-- != 0; ++next) {
    next += static_cast<std::int64_t>(random() % 300);
    for (auto length = 3 + random() % most_length; length-- != 0;) indices.push_back(next++);
  }
  return indices;
}

/// Whole numbers over `divisor`, or times its reciprocal, computed in the type's own precision.
SampleEntries scaled_sample(const std::vector<double>& wholes, int divisor, bool by_reciprocal,
                            DType dtype) {
  const auto scale = [&]<class Float>(Float whole) {
    const auto by = static_cast<Float>(divisor);
    return static_cast<double>(by_reciprocal ? whole * (1 / by) : whole / by);
  };
  std::vector<double> numbers;
  numbers.reserve(wholes.size());
  for (const double whole : wholes) {
    numbers.push_back(word_size_of(dtype) == 4 ? scale(static_cast<float>(whole)) : scale(whole));
  }
  return sample_of_floats(numbers, dtype);
}

std::vector<double> wholes_between(int least, int most, std::size_t count) {
  std::mt19937_64 random(count);
  std::vector<double> wholes(count);
  for (double& whole : wholes) whole = least + static_cast<double>(random() % (most - least + 1));
  return wholes;
}

TEST(Forms, ReadsTheExampleOfTheSpec) {
  SampleEntries sample =
      sample_of_words({255, 255, 90, 255, 200, 255, 255, 255, 90, 255}, DType::uint8);
  sample.indices = {5, 6, 7, 8, 9, 20, 21, 22, 23, 24};
  EXPECT_TRUE(decodes_to(bytes_from({0x57, 0x36, 0x02, 0x00, 0x04, 0x45, 0x49, 0xff, 0x14, 0x01,
                                     0x10, 0x5a, 0xc8, 0x00, 0x01, 0x02}),
                         DType::uint8, 25, sample));
}

// Dense samples have a kernel of their own, which hands wide pairs to the general one.
TEST(Forms, RestoresEveryPairOfNarrowWidths) {
  std::mt19937_64 random(1);
  Words numbers;
  for (unsigned pair = 0; pair < 256; ++pair) {
    for (const unsigned width : {pair % 16, pair / 16}) {
      for (const auto number : numbers_of_width(random, 8, width)) numbers.push_back(number);
    }
  }
  numbers.resize(numbers.size() + 16, 1023);
  const Words small = numbers_of_width(random, 100'000, 2);
  numbers.insert(numbers.end(), small.begin(), small.end());
  SampleEntries sample = sample_of_words(numbers, DType::int16);
  sample.indices = indices_with_gaps(numbers);
  ASSERT_LT(sample.indices.back() / 128, std::ssize(numbers));
  const detail::RecordHead head = head_of(expect_round_trip(sample, DType::int16));
  EXPECT_TRUE(head.mode == ValueMode::whole && !head.has_mask && !head.has_runs);
}

TEST(Forms, RestoresSamplesThatJustFitSixteenBits) {
  std::mt19937_64 random(2);
  for (std::size_t count = 3; count <= 130; ++count) {
    for (const std::int64_t last : {0xfffd, 0xfffe, 0xffff}) {
      Words gaps = numbers_of_width(random, count, 1 + random() % 7);
      // Two gaps take up the rest, so that neither needs 16 bits.
      const std::size_t wide = random() % (count - 1);
      gaps[wide] = gaps[wide + 1] = 0;
      const std::uint64_t rest = last - indices_with_gaps(gaps).back();
      gaps[wide] = rest / 2;
      gaps[wide + 1] = rest - rest / 2;
      expect_round_trip(sample_of_ones(indices_with_gaps(gaps), DType::int8), DType::int8);
    }
  }
}

TEST(Forms, RestoresRunsOfAnyLengthAndNumber) {
  std::mt19937_64 random(2);
  for (const std::size_t runs : {8, 9, 31, 511, 512, 513, 1025}) {  // A slice has 512.
    for (const std::int64_t most_length : {8, 40}) {
      const SampleEntries sample = sample_of_ones(runs_of(runs, most_length, random), DType::int8);
      const Bytes record = expect_round_trip(sample, DType::int8);
      EXPECT_TRUE(head_of(record).has_runs);
      EXPECT_LT(record.size(), 8 + 3 * runs);
    }
  }
}

TEST(Forms, RestoresRunsThatEndWithTheLargestSamples) {
  for (const std::int64_t size : {kMaxInt32Size, kMaxInt32Size + 1, std::int64_t{1} << 32,
                                  (std::int64_t{1} << 32) + 50, kMaxInt64Size}) {
    const SampleEntries sample = sample_of_ones(range(size - 200, size), DType::int8);
    EXPECT_TRUE(head_of(expect_round_trip(sample, DType::int8)).has_runs);
  }
}

TEST(Forms, ARunTooLongForItsRecordIsWrittenAsGaps) {
  const Bytes record = expect_round_trip(sample_of_ones(range(0, 5000), DType::int8), DType::int8);
  EXPECT_FALSE(head_of(record).has_runs);
}

TEST(Forms, RestoresMasksOfEveryTypeAndLength) {
  std::mt19937_64 random(3);
  for (const DType dtype : kAllDTypes) {
    int masks = 0;
    for (std::size_t count = 20; count < 140; count += 3) {
      const Words words = mostly(random(), count % 2 == 0 ? 50 : 80, count, random);
      masks += head_of(expect_round_trip(sample_of_words(words, dtype), dtype)).has_mask ? 1 : 0;
    }
    EXPECT_GT(masks, 25) << name_of(dtype);  // A table is as short for some.
  }
}

TEST(Forms, RestoresEveryPatternOfMaskBits) {
  std::mt19937_64 random(4);
  Words words(1024, 7);
  for (unsigned bit = 0; bit < 256 * 8; ++bit) {
    words.push_back((bit / 8 >> bit % 8 & 1) != 0 ? random() | 8 : 7);
  }
  for (const DType dtype : {DType::uint8, DType::uint16, DType::uint32, DType::uint64}) {
    EXPECT_TRUE(head_of(expect_round_trip(sample_of_words(words, dtype), dtype)).has_mask);
  }
}

TEST(Forms, ShortSamplesOfCountsTakeLittleMoreThanTheirMask) {
  for (const DType dtype : {DType::uint8, DType::int32, DType::float32, DType::float64}) {
    for (unsigned width = 0; width < 8; ++width) {
      Words words(32, 1);
      for (const std::size_t i : {1, 9, 17, 25}) words[i] = 2;
      words[31] = 1 + (1 << width);
      const SampleEntries sample = dtype >= DType::float32
                                       ? sample_of_floats({words.begin(), words.end()}, dtype)
                                       : sample_of_words(words, dtype);
      const Bytes record = expect_round_trip(sample, dtype);
      EXPECT_EQ(head_of(record).mode, ValueMode::counts);
      EXPECT_EQ(record.size(), 5 + 4 + 1 + (5 * width + 7) / 8);
    }
  }
}

TEST(Forms, RestoresTablesOfEveryTypeAndSize) {
  std::mt19937_64 random(5);
  for (const DType dtype : kAllDTypes) {
    for (const std::size_t distinct : {3, 17, 32, 33, 64, 65, 300, 2048, 2049}) {
      if (size_of(dtype) == 1 || (distinct > 17 && size_of(dtype) == 2) ||
          (distinct > 65 && dtype != DType::float64))
        continue;
      Words words = mostly(0, 0, distinct, random);
      words.resize(distinct);
      while (words.size() < 4 * distinct + 1030) words.push_back(words[random() % distinct]);
      const Bytes record = expect_round_trip(sample_of_words(words, dtype), dtype);
      EXPECT_EQ(head_of(record).mode == ValueMode::table, distinct <= 2048);
    }
  }
}

TEST(Forms, NormalisedCountsTakeUnderHalfAByteEach) {
  std::mt19937_64 random(6);
  std::vector<double> numbers(2000);
  for (double& number : numbers) number = std::log1p(2.7 * (1 + (std::countr_zero(random()) >> 1)));
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Bytes record = expect_round_trip(sample_of_floats(numbers, dtype), dtype);
    EXPECT_TRUE(head_of(record).has_mask && head_of(record).mode == ValueMode::table);
    EXPECT_LT(record.size(), numbers.size() / 2);
  }
}

TEST(Forms, FindsTheDivisorOfScaledValues) {
  for (const DType dtype : kWideFloats) {
    for (const int divisor : {100, 253, 255, 1000, 4095, 10'000, 65'535}) {
      for (const bool by_reciprocal : {false, true}) {
        if (by_reciprocal && divisor > 1000) continue;
        const SampleEntries sample =
            scaled_sample(wholes_between(-divisor / 3, divisor, 38), divisor, by_reciprocal, dtype);
        EXPECT_EQ(head_of(expect_round_trip(sample, dtype)).mode, ValueMode::scaled)
            << name_of(dtype) << " over " << divisor << ", " << by_reciprocal;
      }
    }
  }
}

TEST(Forms, KeepsAValueThatIsOnlyNearlyScaled) {
  for (const DType dtype : kWideFloats) {
    const SampleEntries scaled = scaled_sample(wholes_between(0, 255, 70), 255, false, dtype);
    SampleEntries sample = scaled;
    sample.values[61 * word_size_of(dtype)] ^= std::byte{1};
    EXPECT_NE(head_of(expect_round_trip(sample, dtype)).mode, ValueMode::scaled);
    for (const double odd : {-0.0, 1e-42, 1e7 + 0.5, 1e30, HUGE_VAL, std::nan("")}) {
      sample = scaled;
      const Bytes word = sample_of_floats({odd, odd}, dtype).values;
      std::copy_n(word.begin(), word_size_of(dtype), &sample.values[61 * word_size_of(dtype)]);
      expect_round_trip(sample, dtype);
    }
  }
}

TEST(Forms, ScaledValuesDoNotDependOnTheDirectionOfRounding) {
  const SampleEntries sample =
      scaled_sample(wholes_between(0, 255, 70), 255, false, DType::float32);
  const Bytes record = encode_sample(sample, DType::float32);
  for (const int direction : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(direction);
    EXPECT_EQ(encode_sample(sample, DType::float32), record);
    EXPECT_EQ(decode_samples({record}, DType::float32, DType::int32, 70).at(0), sample);
    EXPECT_EQ(std::fegetround(), direction);
  }
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace spmap::test
