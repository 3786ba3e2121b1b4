#include <array>

#include "codec/harness.hpp"
#include "codec/packed.hpp"
#include "codec/samples.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

testing::AssertionResult is_refused(const Bytes& record, DType dtype = DType::float32,
                                    std::int64_t sample_size = kMaxInt32Size) {
  return decodes_to(record, dtype, sample_size, std::nullopt);
}

constexpr int head_byte(int count, int mode) { return count * 8 + mode; }

/// A record of ones whose groups all have `width` bits and whose gaps are all 2^width - 1.
Bytes record_of_widest_gaps(std::size_t count, int width) {
  const std::size_t head = count * 8 + 1;
  Bytes record;
  append_word(record, head % 128 + 128 + head / 128 * 256, 2);
  append_word(record, width - 15, 1);
  record.insert(record.end(), (count + 15) / 16 + (count * width + 7) / 8, std::byte{0xff});
  return record;
}

TEST(MalformedRecord, CountOfZero) { EXPECT_TRUE(is_refused(bytes_from({head_byte(0, 1), 0, 0}))); }

TEST(MalformedRecord, CountThatTheRecordCannotHold) {
  const Bytes most = bytes_from({0x81, 0x02, 0, 0, 0});
  EXPECT_EQ(detail::record_entry_count(most), 32);
  EXPECT_TRUE(decodes_to(most, DType::int8, 32, sample_of_ones(range(0, 32), DType::int8)));
  EXPECT_TRUE(is_refused(bytes_from({0x89, 0x02, 0, 0, 0})));
  EXPECT_EQ(detail::record_entry_count(bytes_from({0x81, 0x03, 0, 0, 0})), -1);
  EXPECT_EQ(
      detail::record_entry_count(bytes_from({255, 255, 255, 255, 255, 255, 255, 255, 127, 0})), -1);
}

TEST(MalformedRecord, VarintOfTenBytes) {
  Bytes record = bytes_from({0x89, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0, 0, 0});
  EXPECT_TRUE(decodes_to(record, DType::int8, 1, sample_of_ones({0}, DType::int8)));
  record.insert(record.begin() + 1, std::byte{0x80});
  EXPECT_TRUE(is_refused(record));
}

TEST(MalformedRecord, MoreEntriesThanThereIsRoomFor) {
  Bytes record = encode_sample(sample_of_ones({1, 2, 3}, DType::int8), DType::int8);
  const std::size_t size = record.size();
  record.resize(size + detail::kRecordPaddingBytes);
  std::array<std::int32_t, 4 + detail::kDecodeSlackEntries> indices{};
  std::array<std::byte, indices.size()> values{};
  const detail::DecodeTarget target{DType::int8, DType::int32, 10,
                                    reinterpret_cast<std::byte*>(indices.data()), values.data()};
  const detail::Record records[] = {{record.data(), 0}, {record.data(), size}};
  for (const std::int64_t limit : {1, 3, 4}) {
    Numbers starts{1, -1, -1};
    EXPECT_EQ(detail::decode_records(records, starts.data(), limit, target), limit == 4 ? 2 : 1);
    EXPECT_EQ(starts, (Numbers{1, 1, limit == 4 ? 4 : -1}));
    EXPECT_EQ(indices[1], limit == 4 ? 1 : 0);
  }
}

TEST(MalformedRecord, ReservedModeOrFlag) {
  const auto with_form = [](int form) { return bytes_from({head_byte(1, 7), form, 0, 0}); };
  EXPECT_TRUE(decodes_to(with_form(1), DType::int8, 1, sample_of_ones({0}, DType::int8)));
  for (const int form : {7, 9, 15, 0x41, 0x81}) EXPECT_TRUE(is_refused(with_form(form)));
  EXPECT_TRUE(is_refused(bytes_from({head_byte(1, 7)})));
}

TEST(MalformedRecord, RunsThatDoNotMatchTheCountOrTheSize) {
  // The edges 5 and 8.
  const auto runs = [](int count, int runs) {
    return bytes_from({head_byte(count, 7), 0x11, runs, 0, 4, 0x25});
  };
  EXPECT_TRUE(decodes_to(runs(3, 1), DType::int8, 8, sample_of_ones({5, 6, 7}, DType::int8)));
  EXPECT_TRUE(is_refused(runs(3, 1), DType::int8, 7));
  for (const int count : {2, 4}) EXPECT_TRUE(is_refused(runs(count, 1)));
  for (const int count : {0, 2, 4}) EXPECT_TRUE(is_refused(runs(3, count)));
}

TEST(MalformedRecord, RunThatWouldTakeFarMoreMemoryThanItsRecord) {
  const auto one_run = [](std::uint64_t count) {
    Bytes record(32);
    std::byte* at = detail::write_head({count, detail::ValueMode::ones, true}, record.data());
    record.resize(at - record.data());
    append_word(record, 0xf'0101, 3);  // One run, and numbers of 16 bits.
    append_word(record, (count - 1) << 16, 4);
    return record;
  };
  const std::int64_t most = 7 * 256 - 1;
  EXPECT_TRUE(
      decodes_to(one_run(most), DType::int8, most, sample_of_ones(range(0, most), DType::int8)));
  EXPECT_EQ(detail::record_entry_count(one_run(most + 1)), -1);
  EXPECT_TRUE(is_refused(one_run(most + 1)));
}

TEST(MalformedRecord, MaskThatListsNothingOrHasNoList) {
  const auto masked = [](int mode, std::initializer_list<int> values) {
    Bytes record = bytes_from({head_byte(2, 7), 0x20 + mode, 0, 0});
    for (const int byte : values) append_word(record, byte, 1);
    return record;
  };
  EXPECT_TRUE(
      decodes_to(masked(0, {9, 0xfe, 4}), DType::int8, 2, sample_of_words({9, 4}, DType::int8)));
  EXPECT_TRUE(is_refused(masked(0, {9, 0xfc}), DType::int8));
  EXPECT_TRUE(is_refused(masked(1, {}), DType::int8));
  EXPECT_TRUE(is_refused(masked(2, {9}), DType::int8));
  EXPECT_TRUE(is_refused(masked(5, {9, 2, 0}), DType::int8));
}

TEST(MalformedRecord, CountsThatAreTooWideOrTooMany) {
  EXPECT_TRUE(decodes_to(bytes_from({head_byte(2, 5), 0, 0, 2, 8, 255}), DType::int16, 2,
                         sample_of_words({1, 257}, DType::int16)));
  EXPECT_TRUE(is_refused(bytes_from({head_byte(2, 5), 0, 0, 2, 9, 255, 0}), DType::int16));
  for (const int listed : {128, 129}) {
    Bytes record = bytes_from({0x8d, 0x08});  // 129 entries.
    record.resize(2 + 1 + 9);
    record.resize(record.size() + 16, std::byte{0xff});
    append_word(record, listed - 128, 2);
    Words words(129, 2);
    words.back() = 1;
    EXPECT_TRUE(listed == 128
                    ? decodes_to(record, DType::int8, 129, sample_of_words(words, DType::int8))
                    : is_refused(record, DType::int8));
  }
}

TEST(MalformedRecord, PositionBeyondTheTable) {
  for (const DType dtype : {DType::int8, DType::float16, DType::float32, DType::float64}) {
    for (int stray = 0; stray <= 20; ++stray) {
      // Three words, and 19 positions of 2 bits. The 20th is only padding.
      Bytes record = bytes_from({0x9e, 0x01, 0, 0, 0, 3 * 8});
      record.resize(record.size() + 3 * size_of(dtype));
      append_word(record, 0x02'22'00, 3);
      append_word(record, std::uint64_t{3} << 2 * stray, 5);
      EXPECT_TRUE(stray < 19 ? is_refused(record, dtype)
                             : decodes_to(record, dtype, 19, sample_of_words(Words(19), dtype)));
    }
  }
}

TEST(MalformedRecord, TableThatIsEmptyTooLargeOrNested) {
  const auto table = [](std::size_t words, int mode) {
    Bytes record = bytes_from({head_byte(1, 6), 0, 0, 0, 0, 0});
    detail::write_varint(words * 8 + mode, &record[3]);
    record.resize(3 + detail::varint_size_bytes(words * 8) + words + 2);
    return record;
  };
  EXPECT_TRUE(decodes_to(table(2048, 0), DType::int8, 1, sample_of_words({0}, DType::int8)));
  for (const std::size_t words : {0, 2049}) EXPECT_TRUE(is_refused(table(words, 0), DType::int8));
  for (const int mode : {1, 2, 5, 6, 7}) EXPECT_TRUE(is_refused(table(1, mode), DType::int8));
}

TEST(MalformedRecord, DivisorOutOfRange) {
  const auto scaled = [](std::uint64_t divisor) {
    Bytes record = bytes_from({head_byte(1, 7), 8, 0, 0, 0, 0, 0, 0});
    record.resize(detail::write_varint(2 * divisor, &record[4]) - record.data());
    append_word(record, 2, 3);
    return record;
  };
  EXPECT_TRUE(
      decodes_to(scaled(1 << 24), DType::float32, 1, sample_of_floats({0x1p-24}, DType::float32)));
  EXPECT_TRUE(is_refused(scaled(0)));
  EXPECT_TRUE(is_refused(scaled((1 << 24) + 1)));
  for (const DType dtype : {DType::int32, DType::float16})
    EXPECT_TRUE(is_refused(scaled(3), dtype));
}

TEST(MalformedRecord, ModeOfAnotherType) {
  const Bytes whole = bytes_from({head_byte(1, 3), 0, 0, 2, 0, 0});
  EXPECT_TRUE(decodes_to(whole, DType::int16, 1, sample_of_ones({0}, DType::int16)));
  EXPECT_TRUE(is_refused(whole, DType::float16));
  const Bytes float_bits = bytes_from({head_byte(1, 4), 0, 0, 0, 0x00, 0x3c, 0, 0});
  EXPECT_TRUE(decodes_to(float_bits, DType::float16, 1, sample_of_ones({0}, DType::float16)));
  EXPECT_TRUE(is_refused(float_bits, DType::int16));
}

TEST(MalformedRecord, ShiftAsWideAsTheWord) {
  EXPECT_TRUE(is_refused(bytes_from({head_byte(1, 4), 0, 0, 16, 0, 0x3c, 0, 0}), DType::float16));
}

TEST(MalformedRecord, ScaleOutOfRange) {
  EXPECT_TRUE(is_refused(bytes_from({head_byte(1, 1), 49, 0, 0, 0, 0, 0, 0, 0, 0})));
  EXPECT_TRUE(is_refused(bytes_from({head_byte(1, 1), 0x80, 64, 0})));
  EXPECT_TRUE(is_refused(bytes_from({head_byte(1, 1), 0x80, 14, 0})));
}

TEST(MalformedRecord, IndexEqualToTheSampleSize) {
  for (const std::int64_t size :
       {40L, 0xfffeL, 0xffffL, 0x10000L, kMaxInt32Size, 1L << 32, kMaxInt64Size}) {
    for (std::int64_t count = 1; count <= 33; ++count) {
      Numbers indices = range(0, count - 1);
      indices.push_back(size);
      const Bytes record = encode_sample(sample_of_ones(indices, DType::int8), DType::int8);
      EXPECT_TRUE(is_refused(record, DType::int8, size));
    }
  }
}

TEST(MalformedRecord, RunThatEndsAfterTheSample) {
  for (const std::int64_t size : {kMaxInt32Size, std::int64_t{1} << 32, kMaxInt64Size - 1}) {
    const Bytes record =
        encode_sample(sample_of_ones(range(size - 99, size + 1), DType::int8), DType::int8);
    EXPECT_TRUE(head_of(record).has_runs);
    EXPECT_TRUE(is_refused(record, DType::int8, size));
  }
}

// Small samples may be summed in 16 bits.
TEST(MalformedRecord, GapsWhoseSumPassesSixteenBitsInAnyLane) {
  for (std::size_t first = 0; first < 70; ++first) {
    for (std::size_t second = first + 1; second < 70; ++second) {
      Words gaps(70, 1);
      gaps[first] = gaps[second] = 0x7fff;
      const SampleEntries sample = sample_of_ones(indices_with_gaps(gaps), DType::int8);
      const Bytes record = encode_sample(sample, DType::int8);
      ASSERT_TRUE(is_refused(record, DType::int8, 0xffff)) << first << " " << second;
      ASSERT_TRUE(decodes_to(record, DType::int8, sample.indices.back() + 1, sample));
    }
  }
}

TEST(MalformedRecord, GapsWhoseSumWrapsAroundIntoRange) {
  const std::int64_t step = std::int64_t{1} << 23;
  Numbers indices;
  for (std::int64_t i = 1; i <= 513; ++i) indices.push_back(i * step - 1);
  EXPECT_TRUE(decodes_to(record_of_widest_gaps(513, 23), DType::int8, 513 * step,
                         sample_of_ones(indices, DType::int8)));
  for (int width = 23; width <= 32; ++width) {
    EXPECT_TRUE(is_refused(record_of_widest_gaps((std::size_t{1} << (32 - width)) + 1, width),
                           DType::int8, width > 30 ? std::int64_t{1} << 32 : kMaxInt32Size));
  }
  for (int width = 55; width <= 62; ++width) {
    EXPECT_TRUE(is_refused(record_of_widest_gaps((std::size_t{1} << (64 - width)) + 1, width),
                           DType::int8, kMaxInt64Size));
  }
}

TEST(MalformedRecord, GapWidthsThatPromiseMoreBytesThanThereAre) {
  for (const int width : {15, 26, 32, 63}) {
    Bytes record = record_of_widest_gaps(1600, width);
    record.resize(3 + 100);
    EXPECT_TRUE(is_refused(record));
  }
}

TEST(MalformedRecord, ValueWidthsThatPromiseMoreBytesThanThereAre) {
  for (const int width : {15, 26, 32, 58, 63}) {
    Bytes record = bytes_from({0x83, 0x04, 0, 0, 0, 0, 0, 0, width - 15, 255, 255, 255, 255});
    record.resize(record.size() + 8 * width);
    ASSERT_TRUE(decodes_to(record, DType::int64, 64, sample_of_words(Words(64), DType::int64)));
    for (record.pop_back(); !record.empty(); record.pop_back()) {
      ASSERT_TRUE(is_refused(record, DType::int64));
    }
  }
}

TEST(MalformedRecord, CutShortOrTooLong) {
  std::mt19937_64 random(7);
  for (const DType dtype : kAllDTypes) {
    for (int round = 0; round < 12; ++round) {
      Bytes record = encode_sample(random_sample(random, dtype, 40), dtype);
      record.emplace_back();
      ASSERT_TRUE(is_refused(record, dtype));
      for (record.resize(record.size() - 2); !record.empty(); record.pop_back()) {
        ASSERT_TRUE(is_refused(record, dtype));
      }
    }
  }
}

TEST(MalformedRecord, IsNamedByItsPosition) {
  const SampleEntries sample = sample_of_ones({4, 7}, DType::int8);
  std::vector<Bytes> records(12, encode_sample(sample, DType::int8));
  records[9].pop_back();
  EXPECT_EQ(decode_samples(records, DType::int8, DType::int32, 8), std::vector(9, sample));
}

TEST(MutatedRecord, IsReadOrRefusedAsTheSpecSays) {
  std::mt19937_64 random(8);
  const int rounds = long_tests_enabled() ? 1'000'000 : 8000;
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    const DType dtype = kAllDTypes[round % kAllDTypes.size()];
    Bytes record = encode_sample(random_sample(random, dtype, round % 2 == 0 ? 6 : 40), dtype);
    for (auto changes = 1 + random() % 3; changes != 0; --changes) {
      record[random() % record.size()] ^=
          static_cast<std::byte>(round % 4 < 2 ? 1 << random() % 8 : random());
    }
    const std::int64_t sample_size = round % 7 == 0   ? kMaxInt64Size
                                     : round % 7 == 1 ? 0xffff
                                                      : kMaxInt32Size;
    const auto expected = reference_decode(record, dtype, sample_size);
    refused += expected ? 0 : 1;
    ASSERT_TRUE(decodes_to(record, dtype, sample_size, expected));
  }
  EXPECT_GT(refused, rounds / 10);
  EXPECT_LT(refused, rounds * 9 / 10);
}

}  // namespace
}  // namespace spmap::test
