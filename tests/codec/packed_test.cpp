#include "codec/packed.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "codec/harness.hpp"
#include "codec/samples.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

using detail::ValueMode;

TEST(Packed, ReadsTheExampleOfTheSpec) {
  SampleEntries sample = sample_of_floats({1, 2, 1, 1, 4, 1, 3, 1, 1, 2}, DType::float32);
  sample.indices = {3, 4, 9, 10, 12, 20, 21, 25, 300, 301};
  EXPECT_TRUE(decodes_to(bytes_from({0x53, 0x00, 0x93, 0x03, 0x91, 0x63, 0x12, 0x01, 0x00, 0x02,
                                     0x00, 0x12, 0x04, 0x23, 0x02}),
                         DType::float32, 1000, sample));
}

TEST(Packed, AnEmptySampleIsAnEmptyRecord) {
  EXPECT_TRUE(encode_sample({}, DType::float32).empty());
  EXPECT_TRUE(decodes_to({}, DType::float32, 0, SampleEntries{}));
}

TEST(Packed, RestoresGapsOfEveryWidthInEveryLane) {
  std::mt19937_64 random(1);
  for (unsigned width = 0; width <= 63; ++width) {
    for (std::size_t lane = 0; lane < 18; ++lane) {
      SCOPED_TRACE(testing::Message() << "width " << width << ", lane " << lane);
      Words gaps = numbers_of_width(random, lane + 1 + random() % 10, width > 6 ? width - 6 : 0);
      gaps[lane] = numbers_of_width(random, 1, width)[0];
      if (width == 63) gaps[lane] &= ~(std::uint64_t{1} << 61 | std::uint64_t{1} << 60);
      expect_round_trip(sample_of_ones(indices_with_gaps(gaps), DType::uint8), DType::uint8);
    }
  }
}

TEST(Packed, RestoresEveryCountAroundTheGroupSizes) {
  std::mt19937_64 random(2);
  for (const std::size_t first : {1, 2044, 4090}) {  // At 2048 the head grows and a chunk ends.
    for (std::size_t count = first; count < first + (first == 1 ? 70 : 12); ++count) {
      SampleEntries sample = sample_of_words(numbers_of_width(random, count, 5), DType::int32);
      sample.indices = indices_with_gaps(numbers_of_width(random, count, 11));
      expect_round_trip(sample, DType::int32);
    }
  }
}

TEST(Packed, RestoresTheLargestIndices) {
  for (const std::int64_t size : {kMaxInt32Size, kMaxInt32Size + 1, std::int64_t{1} << 32,
                                  (std::int64_t{1} << 32) + 1, kMaxInt64Size}) {
    expect_round_trip(sample_of_ones({size - 1}, DType::int8), DType::int8);
    expect_round_trip(sample_of_ones({0, size / 2, size - 2, size - 1}, DType::int8), DType::int8);
  }
}

TEST(Packed, RestoresWordsOfEveryTypeAndWidth) {
  std::mt19937_64 random(3);
  for (const DType dtype : kAllDTypes) {
    const auto word_bits = static_cast<unsigned>(8 * word_size_of(dtype));
    for (unsigned width = 1; width <= word_bits; ++width) {
      SCOPED_TRACE(testing::Message() << "width " << width);
      // Wide numbers among narrow ones, so that packing pays at any width.
      Words words = numbers_of_width(random, 26, width);
      words.insert(words.begin(), 48, 0);
      if (dtype >= DType::float16) {
        const std::uint64_t top = ~std::uint64_t{0} >> (65 - word_bits);
        for (std::uint64_t& word : words) word = top - word;
      }
      const Bytes record = expect_round_trip(sample_of_words(words, dtype), dtype);
      if (width < word_bits) {
        EXPECT_EQ(head_of(record).mode,
                  dtype >= DType::float16 ? ValueMode::float_bits : ValueMode::whole);
      }
    }
  }
}

// The widest group picks the kernel, so each kernel must be shown the narrower widths too.
TEST(Packed, RestoresEveryWidthBesideAWiderGroup) {
  std::mt19937_64 random(9);
  for (const unsigned widest : {26, 32, 58, 63}) {
    for (unsigned width = 1; width <= widest; ++width) {
      Words words = numbers_of_width(random, 77, width);
      words[0] = 0;
      words[1] = std::uint64_t{1} << (widest - 1);
      expect_round_trip(sample_of_words(words, DType::int64), DType::int64);
    }
  }
}

TEST(Packed, RunsOfOnesLeaveTheirNeighboursAlone) {
  for (const DType dtype : kAllDTypes) {
    const SampleEntries ones = sample_of_ones({1, 5, 6}, dtype);
    const SampleEntries other = sample_of_words({7, 9}, dtype);
    const std::vector<SampleEntries> samples{ones, {}, ones, other, ones, other, other, ones, {}};
    EXPECT_EQ(decode_samples(encode_samples(samples, dtype), dtype, DType::int32, 7), samples);
  }
}

TEST(Packed, RestoresWholeFloatsOfEveryWidth) {
  std::mt19937_64 random(4);
  for (const DType dtype : kWideFloats) {
    for (unsigned width = 1; width <= 32; ++width) {
      const double least = -std::ldexp(1.0, static_cast<int>(width) - 1);
      const unsigned inexact_bits = word_size_of(dtype) == 4 && width > 24 ? width - 24 : 0;
      std::vector<double> wholes(32, least);
      for (const std::uint64_t number : numbers_of_width(random, 26, width - inexact_bits)) {
        wholes.push_back(least + static_cast<double>(number << inexact_bits));
      }
      EXPECT_EQ(head_of(expect_round_trip(sample_of_floats(wholes, dtype), dtype)).mode,
                ValueMode::whole);
    }
  }
}

TEST(Packed, KeepsFloatsThatOnlyLookWhole) {
  for (const DType dtype : kWideFloats) {
    for (const double odd : {-0.0, 0.5, 0x1p31, -0x1p31 - 256, 1e30, 1e-42, 5e-324 * 3, HUGE_VAL,
                             -HUGE_VAL, std::nan("0x7000000000"), -std::nan("")}) {
      std::vector<double> numbers(40, 2);
      numbers[3] = 0;
      numbers[21] = odd;
      expect_round_trip(sample_of_floats(numbers, dtype), dtype);
    }
    expect_round_trip(sample_of_floats({0.0, -0.0, 0.0, 0.0}, dtype), dtype);
  }
}

TEST(Packed, KeepsTheExtremeBitPatternsOfEveryType) {
  for (const DType dtype : kAllDTypes) {
    const std::uint64_t top = std::uint64_t{1} << (8 * word_size_of(dtype) - 1);
    const Words extremes{0,       1,   top / 2 - 1,   top / 2,
                         top - 1, top, top + top / 2, ~std::uint64_t{0}};
    for (const std::uint64_t usual : extremes) {
      for (const std::uint64_t odd : extremes) {
        Words words(18, usual);
        words[11] = odd;
        expect_round_trip(sample_of_words(words, dtype), dtype);
      }
    }
  }
}

TEST(Packed, OnesTakeNoBytesAndAConstantOneValue) {
  for (const DType dtype : kAllDTypes) {
    SampleEntries sample = sample_of_ones(range(0, 15), dtype);
    EXPECT_EQ(expect_round_trip(sample, dtype), bytes_from({15 * 8 + 1, 0, 0}));
    for (std::size_t i = 1; i <= 15; ++i) sample.values[i * size_of(dtype) - 1] = std::byte{0x55};
    EXPECT_EQ(expect_round_trip(sample, dtype).size(), 3 + size_of(dtype));
  }
}

TEST(Packed, SignsAndHalfStepsTakeFewBits) {
  std::vector<double> numbers(800);
  for (int i = 0; i < 800; ++i) numbers[i] = (i % 3 == 0 ? -0.5 : 0.5) * (1 + i % 10);
  const Bytes record = expect_round_trip(sample_of_floats(numbers, DType::float64), DType::float64);
  EXPECT_LT(record.size(), numbers.size());
}

TEST(Packed, AnOutlierCostsOnlyItsGroup) {
  std::mt19937_64 random(5);
  Words numbers = numbers_of_width(random, 800, 3);
  const auto size = [&] {
    SampleEntries sample = sample_of_words(numbers, DType::int64);
    sample.indices = indices_with_gaps(numbers);
    return expect_round_trip(sample, DType::int64).size();
  };
  const std::size_t usual_size = size();
  for (const unsigned width : {12, 19, 30, 62}) {
    numbers[403] = std::uint64_t{1} << (width - 1);
    EXPECT_LE(size(), usual_size + 2 * (width - 3 + 1)) << width;
  }
}

TEST(Packed, RestoresRandomSamplesAloneAndTogether) {
  std::mt19937_64 random(6);
  std::set<ValueMode> modes;
  for (const DType dtype : kAllDTypes) {
    std::vector<SampleEntries> samples(60);
    std::vector<Bytes> records(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (i % 7 == 0) continue;
      samples[i] = random_sample(random, dtype, 90);
      records[i] = expect_round_trip(samples[i], dtype);
      modes.insert(head_of(records[i]).mode);
    }
    EXPECT_EQ(encode_samples(samples, dtype), records);
    EXPECT_EQ(decode_samples(records, dtype, DType::int32, kMaxInt32Size), samples);
    EXPECT_EQ(decode_samples(records, dtype, DType::int64, kMaxInt64Size), samples);
  }
  EXPECT_EQ(modes.size(), 8);
}

}  // namespace
}  // namespace spmap::test
