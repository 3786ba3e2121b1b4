#include "codec/reference_decoder.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

namespace spmap::test {
namespace {

struct MalformedRecord {};

void require_of_record(bool condition) {
  if (!condition) throw MalformedRecord{};
}

class BitReader {
 public:
  explicit BitReader(std::span<const std::byte> bytes)
      : bytes_(bytes.data()), size_bits_(8 * bytes.size()) {}

  bool at_end() const { return position_ == size_bits_; }

  std::uint64_t bits(std::size_t count) {
    require_of_record(count <= size_bits_ - position_);
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < count; ++i, ++position_) {
      number |= (static_cast<std::uint64_t>(bytes_[position_ / 8]) >> position_ % 8 & 1) << i;
    }
    return number;
  }

  Bytes bytes(std::size_t count) {
    Bytes result;
    while (result.size() < count) append_word(result, bits(8), 1);
    return result;
  }

  std::uint64_t varint() {
    std::uint64_t number = 0;
    for (int i = 0; i < 9; ++i) {
      number |= bits(7) << (7 * i);
      if (bits(1) == 0) return number;
    }
    throw MalformedRecord{};
  }

  std::vector<std::uint64_t> group(std::size_t count, std::size_t width) {
    std::vector<std::uint64_t> numbers;
    while (numbers.size() < count) numbers.push_back(bits(width));
    skip_to_byte();
    return numbers;
  }

  std::size_t bytes_left() const { return (size_bits_ - position_) / 8; }

  std::vector<std::uint64_t> stream(std::uint64_t count, std::uint64_t most_width = 63) {
    const std::uint64_t base = bits(7);
    const std::uint64_t last = bits(1) == 1 ? bits(8) : base + 15;
    require_of_record(base + 15 <= last && last <= most_width);
    std::vector<std::uint64_t> widths;
    while (8 * widths.size() < count) {
      const std::uint64_t code = bits(4);
      widths.push_back(code == 15 ? last : base + code);
    }
    skip_to_byte();
    std::vector<std::uint64_t> numbers(count);
    for (std::size_t i = 0; i < count; ++i) numbers[i] = bits(widths[i / 8]);
    skip_to_byte();
    return numbers;
  }

 private:
  void skip_to_byte() { position_ = (position_ + 7) / 8 * 8; }

  const std::byte* bytes_;
  std::size_t size_bits_;
  std::size_t position_ = 0;
};

bool has_float_words(DType dtype) { return dtype >= DType::float16; }

Bytes repeated_value(const Bytes& value, std::size_t count) {
  Bytes values;
  for (std::size_t i = 0; i < count; ++i) values.insert(values.end(), value.begin(), value.end());
  return values;
}

Bytes whole_words(std::uint64_t least, const std::vector<std::uint64_t>& numbers, DType dtype) {
  const std::size_t size = word_size_of(dtype);
  require_of_record(!has_float_words(dtype) || size > 2);
  Bytes values;
  for (const std::uint64_t x : numbers) {
    std::uint64_t word = least + x;
    if (has_float_words(dtype)) {
      const auto whole = static_cast<std::int32_t>(word);
      word = size == 4 ? std::bit_cast<std::uint32_t>(static_cast<float>(whole))
                       : std::bit_cast<std::uint64_t>(static_cast<double>(whole));
    }
    append_word(values, word, size);
  }
  return values;
}

Bytes read_whole_words(BitReader& reader, DType dtype, std::size_t words) {
  const std::uint64_t z = reader.varint();
  return whole_words(z % 2 == 0 ? z / 2 : 0 - (z + 1) / 2, reader.stream(words), dtype);
}

template <class Float>
Bytes scaled(Bytes wholes, std::uint64_t d) {
  const std::uint64_t whole_divisor = d / 2;
  const auto divisor = static_cast<Float>(whole_divisor);
  for (Float& word :
       std::span(reinterpret_cast<Float*>(wholes.data()), wholes.size() / sizeof(Float))) {
    word = d % 2 == 0 ? word / divisor : word * (1 / divisor);
  }
  return wholes;
}

Bytes read_scaled_words(BitReader& reader, DType dtype, std::size_t words) {
  const std::uint64_t d = reader.varint();
  require_of_record(has_float_words(dtype) && d / 2 >= 1 && d / 2 <= 1 << 24);
  const Bytes wholes = read_whole_words(reader, dtype, words);
  return word_size_of(dtype) == 4 ? scaled<float>(wholes, d) : scaled<double>(wholes, d);
}

Bytes read_float_bits_words(BitReader& reader, DType dtype, std::size_t words) {
  const std::size_t size_bits = 8 * word_size_of(dtype);
  const std::uint64_t shift = reader.bits(7);
  const std::uint64_t s = reader.bits(1);
  require_of_record(has_float_words(dtype) && shift < size_bits);
  const std::uint64_t greatest = reader.bits(size_bits);
  Bytes values;
  for (const std::uint64_t x : reader.stream(words)) {
    const std::uint64_t word = (greatest - ((x >> s) << shift)) ^ ((x & s) << (size_bits - 1));
    append_word(values, word, size_bits / 8);
  }
  return values;
}

Bytes read_words(BitReader& reader, std::uint64_t mode, DType dtype, std::size_t words) {
  const std::size_t size = word_size_of(dtype);
  if (mode == 0) return reader.bytes(words * size);
  if (mode == 3) return read_whole_words(reader, dtype, words);
  if (mode == 4) return read_float_bits_words(reader, dtype, words);
  if (mode == 8) return read_scaled_words(reader, dtype, words);
  require_of_record(mode == 6);
  const std::uint64_t t = reader.varint();
  require_of_record(t / 8 >= 1 && t / 8 <= 2048 && t % 8 != 6);
  const Bytes table = read_words(reader, t % 8, dtype, t / 8);
  Bytes values;
  for (const std::uint64_t position : reader.stream(words, 32)) {
    require_of_record(position < t / 8);
    values.insert(values.end(), &table[position * size], &table[position * size] + size);
  }
  return values;
}

Bytes read_counts(BitReader& reader, DType dtype, std::size_t words) {
  const std::uint64_t width = reader.bits(8);
  require_of_record(words <= 128 && width <= 8);
  return whole_words(2, reader.group(words, width), dtype);
}

Bytes read_values(BitReader& reader, std::uint64_t mode, bool has_mask, DType dtype,
                  std::size_t count) {
  const std::size_t size = word_size_of(dtype);
  const std::size_t words = count * size_of(dtype) / size;
  if (!has_mask) {
    if (mode == 1) return repeated_value(one_of(dtype), count);
    if (mode == 2) return repeated_value(reader.bytes(size_of(dtype)), count);
    if (mode != 5) return read_words(reader, mode, dtype, words);
  }
  const Bytes usual = has_mask ? reader.bytes(size) : one_of(dtype);
  const std::vector<std::uint64_t> mask = reader.group(words, 1);
  const auto listed_count = static_cast<std::size_t>(std::ranges::count(mask, 1));
  require_of_record(listed_count != 0);
  const Bytes listed = has_mask ? read_words(reader, mode, dtype, listed_count)
                                : read_counts(reader, dtype, listed_count);
  Bytes values;
  const std::byte* next = listed.data();
  for (const std::uint64_t is_listed : mask) {
    const std::byte* word = is_listed != 0 ? std::exchange(next, next + size) : usual.data();
    values.insert(values.end(), word, word + size);
  }
  return values;
}

/// The sums of `count` gaps, which must be below `limit`.
Numbers read_sums(BitReader& reader, std::uint64_t count, std::uint64_t limit) {
  Numbers sums;
  std::uint64_t next = 0;
  for (const std::uint64_t gap : reader.stream(count)) {
    require_of_record(gap < limit - next);
    sums.push_back(static_cast<std::int64_t>(next + gap));
    next += gap + 1;
  }
  return sums;
}

Numbers read_runs(BitReader& reader, std::uint64_t count, std::uint64_t sample_size) {
  require_of_record(count < 256 * reader.bytes_left());
  const std::uint64_t runs = reader.varint();
  require_of_record(runs >= 1 && runs <= count);
  const Numbers edges = read_sums(reader, 2 * runs, sample_size + 1);
  Numbers indices;
  for (std::size_t k = 0; k < runs; ++k) {
    for (std::int64_t index = edges[2 * k]; index < edges[2 * k + 1]; ++index) {
      require_of_record(indices.size() < count);
      indices.push_back(index);
    }
  }
  require_of_record(indices.size() == count);
  return indices;
}

}  // namespace

std::size_t word_size_of(DType dtype) {
  return dtype >= DType::complex64 ? size_of(dtype) / 2 : size_of(dtype);
}

void append_word(Bytes& bytes, std::uint64_t word, std::size_t size_bytes) {
  const auto* const first = reinterpret_cast<const std::byte*>(&word);
  bytes.insert(bytes.end(), first, first + size_bytes);
}

Bytes one_of(DType dtype) {
  const std::size_t size = word_size_of(dtype);
  std::uint64_t word = 1;
  if (has_float_words(dtype)) word = size == 4 ? 0x3f800000 : 0x3ff0000000000000;
  if (dtype == DType::float16) word = 0x3c00;
  if (dtype == DType::bfloat16) word = 0x3f80;
  Bytes one;
  append_word(one, word, size);
  one.resize(size_of(dtype));
  return one;
}

std::optional<SampleEntries> reference_decode(std::span<const std::byte> record, DType dtype,
                                              std::int64_t sample_size) try {
  SampleEntries sample;
  if (record.empty()) return sample;
  BitReader reader(record);
  const std::uint64_t head = reader.varint();
  const std::uint64_t count = head / 8;
  const std::uint64_t form = head % 8 == 7 ? reader.bits(8) : head % 8;
  require_of_record(count != 0 && form < 64);
  const auto size = static_cast<std::uint64_t>(sample_size);
  sample.indices =
      (form & 16) != 0 ? read_runs(reader, count, size) : read_sums(reader, count, size);
  sample.values = read_values(reader, form % 16, (form & 32) != 0, dtype, count);
  require_of_record(reader.at_end());
  return sample;
} catch (const MalformedRecord&) {
  return std::nullopt;
}

}  // namespace spmap::test
