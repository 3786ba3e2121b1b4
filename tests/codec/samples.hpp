#pragma once

// Samples that lead the encoder to a chosen width or value mode.

#include <cstdint>
#include <random>
#include <vector>

#include "codec/reference_decoder.hpp"

namespace spmap::test {

using Words = std::vector<std::uint64_t>;

inline constexpr DType kWideFloats[] = {DType::float32, DType::float64, DType::complex64,
                                        DType::complex128};

/// `count` numbers of at most `width` bits. Each group of eight has one of exactly that width.
Words numbers_of_width(std::mt19937_64& random, std::size_t count, unsigned width);

Numbers indices_with_gaps(const Words& gaps);
/// The values whose words are `words`, at indices 0, 1, 2 ...
SampleEntries sample_of_words(const Words& words, DType dtype);
/// The same for a type of 32-bit or 64-bit floats, from numbers.
SampleEntries sample_of_floats(const std::vector<double>& numbers, DType dtype);
SampleEntries sample_of_ones(const Numbers& indices, DType dtype);

/// Up to `max_count` entries below 2^31, with runs or gaps of mixed widths, and values of any form.
SampleEntries random_sample(std::mt19937_64& random, DType dtype, std::size_t max_count);

}  // namespace spmap::test
