#include "codec/samples.hpp"

#include <algorithm>
#include <bit>

namespace spmap::test {
namespace {

std::uint64_t random_bits(std::mt19937_64& random, unsigned width) {
  return width == 0 ? 0 : random() >> (64 - width);
}

Bytes random_values(std::mt19937_64& random, DType dtype, std::size_t count) {
  const auto word_bits = static_cast<unsigned>(8 * word_size_of(dtype));
  const std::size_t words_per_value = size_of(dtype) / word_size_of(dtype);
  Words words = numbers_of_width(random, count * words_per_value, random() % (word_bits + 1));
  const std::uint64_t shared = random();
  // Most words of such a sample are the first, or one of a few.
  if (const auto few = random() % 8; few < 3) {
    for (std::uint64_t& word : words) {
      word =
          random() % 3 < few ? words[0] : words[random() % std::min<std::size_t>(words.size(), 5)];
    }
  }
  switch (random() % 7) {
    case 0:
      return sample_of_ones(Numbers(count), dtype).values;
    case 1:
      for (std::size_t i = 0; i < words.size(); ++i) words[i] = words[i % words_per_value];
      break;
    case 2:
      for (std::uint64_t& word : words) word = shared ^ word << (shared % word_bits);
      break;
    case 3:
      if (dtype >= DType::float32) {
        std::vector<double> wholes;
        for (const std::uint64_t word : words)
          wholes.push_back(static_cast<double>(word % 999) - 5);
        return sample_of_floats(wholes, dtype).values;
      }
      break;
    case 4:
      for (std::uint64_t& word : words) word = random() % 4 == 0 ? 2 + word % 9 : 1;
      if (dtype >= DType::float32)
        return sample_of_floats({words.begin(), words.end()}, dtype).values;
      break;
    case 5:
      if (dtype >= DType::float32) {
        std::vector<double> pixels;
        for (const std::uint64_t word : words)
          pixels.push_back(static_cast<double>(word % 256) / 255);
        return sample_of_floats(pixels, dtype).values;
      }
      break;
    default:
      for (std::uint64_t& word : words) word ^= (shared & random() & 1) << (word_bits - 1);
  }
  return sample_of_words(words, dtype).values;
}

}  // namespace

Words numbers_of_width(std::mt19937_64& random, std::size_t count, unsigned width) {
  Words numbers(count);
  for (std::uint64_t& number : numbers) number = random_bits(random, width);
  for (std::size_t first = 0; first < count && width != 0; first += 8) {
    const std::size_t widest = first + random() % std::min<std::size_t>(8, count - first);
    numbers[widest] |= std::uint64_t{1} << (width - 1);
  }
  return numbers;
}

Numbers indices_with_gaps(const Words& gaps) {
  Numbers indices;
  for (const std::uint64_t gap : gaps) {
    indices.push_back((indices.empty() ? 0 : indices.back() + 1) + static_cast<std::int64_t>(gap));
  }
  return indices;
}

SampleEntries sample_of_words(const Words& words, DType dtype) {
  SampleEntries sample;
  for (const std::uint64_t word : words) append_word(sample.values, word, word_size_of(dtype));
  sample.indices = range(0, static_cast<std::int64_t>(sample.values.size() / size_of(dtype)));
  return sample;
}

SampleEntries sample_of_floats(const std::vector<double>& numbers, DType dtype) {
  Words words;
  for (const double number : numbers) {
    words.push_back(word_size_of(dtype) == 4
                        ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                        : std::bit_cast<std::uint64_t>(number));
  }
  return sample_of_words(words, dtype);
}

SampleEntries sample_of_ones(const Numbers& indices, DType dtype) {
  const Bytes one = one_of(dtype);
  SampleEntries sample{indices, {}};
  for (std::size_t i = 0; i < indices.size(); ++i) {
    sample.values.insert(sample.values.end(), one.begin(), one.end());
  }
  return sample;
}

SampleEntries random_sample(std::mt19937_64& random, DType dtype, std::size_t max_count) {
  const std::size_t count = 1 + random() % max_count;
  const auto max_width = static_cast<unsigned>(31 - std::bit_width(count));
  Words gaps(count);
  unsigned width = 0;
  const bool in_runs = random() % 4 == 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (i % 8 == 0) width = random() % (max_width + 1);
    gaps[i] = in_runs && random() % 6 != 0 ? 0 : random_bits(random, width);
  }
  return {indices_with_gaps(gaps), random_values(random, dtype, count)};
}

}  // namespace spmap::test
