// Finds out whether some floats are whole numbers over one divisor, as ValueMode::scaled stores
// them. Divisors are only guessed here; each is then checked on every word, bit for bit.

#if defined(SPMAP_CODEC_FIND_SCALE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_FIND_SCALE_INL
#undef SPMAP_CODEC_FIND_SCALE_INL
#else
#define SPMAP_CODEC_FIND_SCALE_INL
#endif

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "codec/value_modes.hpp"

#include "codec/simd_targets.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

/// The whole number nearest to the word times the divisor; any number if int32 cannot hold that.
template <class Word>
std::int32_t numerator_of(typename Word::Bits word, const ScaledMode<Word>& mode) {
  // The sum has the rounded number in its low bits. A cast would be undefined for NaN.
  const double number = std::bit_cast<typename Word::Float>(word);
  const double sum = number * static_cast<double>(mode.divisor) + 0x1.8p52;
  return static_cast<std::int32_t>(std::bit_cast<std::uint64_t>(sum));
}

/// Whether the mode's divisor restores each of the words. If so, it sets the mode's least number.
template <class Word>
bool fit_scale(const std::byte* words, std::size_t count, ScaledMode<Word>& mode) {
  using Bits = typename Word::Bits;
  const ScaledMode<Word> from_zero{mode.divisor, mode.by_reciprocal};
  std::int32_t least = std::numeric_limits<std::int32_t>::max();
  Bits lost_bits = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Bits word = word_at<Bits>(words, i);
    const std::int32_t numerator = numerator_of(word, from_zero);
    lost_bits |= from_zero.word_of(static_cast<std::uint32_t>(numerator)) ^ word;
    least = std::min(least, numerator);
  }
  mode.whole.least = static_cast<std::uint64_t>(least);
  return lost_bits == 0;
}

/// The least divisor, up to `limit`, over which `number` is whole to within a few units of its last
/// place; 0 if there is none. It expands the number as a continued fraction.
template <class Float>
std::uint64_t denominator_of(double number, std::uint64_t limit) {
  constexpr double kUnit = 0x1p31;
  number = std::abs(number);
  if (!(number < kUnit)) return 0;
  const double fraction = number - static_cast<double>(static_cast<std::int32_t>(number));
  // In units, as is each remainder: it is how far its divisor leaves the number from a whole one.
  const auto tolerance =
      static_cast<std::uint64_t>(number * (2 * std::numeric_limits<Float>::epsilon() * kUnit)) + 1;
  auto remainder = static_cast<std::uint32_t>(fraction * kUnit);
  auto last_remainder = static_cast<std::uint32_t>(kUnit);
  for (std::uint64_t divisor = 1, last_divisor = 0; divisor <= limit;) {
    if (remainder <= tolerance * divisor) return divisor;
    last_divisor = std::exchange(divisor, last_divisor + last_remainder / remainder * divisor);
    last_remainder = std::exchange(remainder, last_remainder % remainder);
  }
  return 0;
}

/// A small divisor that suits the first words, or 0.
template <class Word>
std::uint64_t guess_divisor(const std::byte* words, std::size_t count) {
  // Most float32 are close to some fraction with a larger one.
  constexpr std::uint64_t kLimit = 1024;
  constexpr std::size_t kWords = 16;
  using Float = typename Word::Float;
  std::uint64_t divisor = 1;
  for (std::size_t i = 0; i < std::min(count, kWords) && divisor != 0; ++i) {
    const double number = word_at<Float>(words, i * std::max<std::size_t>(count / kWords, 1));
    divisor *= denominator_of<Float>(number * static_cast<double>(divisor), kLimit / divisor);
  }
  return divisor;
}

template <class Word>
bool find_scale(const std::byte* words, std::size_t count, ScaledMode<Word>& mode) {
  constexpr std::size_t kLeastWords = 4;
  if (count < kLeastWords) return false;
  const auto fits = [&](std::uint64_t divisor, bool by_reciprocal) {
    mode = {divisor, by_reciprocal};
    // One word settles it for most divisors that are wrong.
    const auto word = word_at<typename Word::Bits>(words, 0);
    return mode.word_of(static_cast<std::uint32_t>(numerator_of(word, mode))) == word &&
           fit_scale(words, count, mode);
  };
  const std::uint64_t guess = guess_divisor<Word>(words, count);
  if (guess > 1 && (fits(guess, false) || fits(guess, true))) return true;
  // The guess misses a divisor that is large, or whose factors the first words share. These are
  // those of pixels, and of decimals that were read from text.
  if (guess != 0 && 255 % guess == 0 && (fits(255, false) || fits(255, true))) return true;
  return fits(100, false) || fits(1000, false) || fits(4095, false) || fits(10'000, false) ||
         fits(65'535, false) || fits(1'000'000, false);
}

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SPMAP_CODEC_FIND_SCALE_INL
