#pragma once

// What the value modes mean, for the encoder and both decoders.

#include <bit>
#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "codec/bit_stream.hpp"
#include "spmap/dtype.hpp"

namespace spmap::detail {

/// How the codec sees a value type: as one word, or two if it is complex.
template <class BitsType, bool IsFloat>
struct WordType {
  using Bits = BitsType;
  static constexpr bool kIsFloat = IsFloat;
  static constexpr unsigned kSizeBits = 8 * sizeof(Bits);
  /// Counts in a 16-bit float are short enough in the float_bits mode.
  static constexpr bool kHasWholeMode = !IsFloat || sizeof(Bits) >= 4;
  static constexpr bool kHasScaledMode = IsFloat && sizeof(Bits) >= 4;
  using Float = std::conditional_t<sizeof(Bits) == 4, float, double>;
};

/// Calls `visitor(WordType<...>{})`.
template <class Visitor>
decltype(auto) visit_word_type(DType dtype, Visitor&& visitor) {
  switch (dtype) {  // clang-format off
    case DType::boolean:
    case DType::int8: case DType::uint8: return visitor(WordType<std::uint8_t, false>{});
    case DType::int16: case DType::uint16: return visitor(WordType<std::uint16_t, false>{});
    case DType::int32: case DType::uint32: return visitor(WordType<std::uint32_t, false>{});
    case DType::int64: case DType::uint64: return visitor(WordType<std::uint64_t, false>{});
    case DType::float16: case DType::bfloat16: return visitor(WordType<std::uint16_t, true>{});
    case DType::float32: case DType::complex64: return visitor(WordType<std::uint32_t, true>{});
    case DType::float64: case DType::complex128: break;
  }  // clang-format on
  return visitor(WordType<std::uint64_t, true>{});
}

constexpr std::size_t words_per_value(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128 ? 2 : 1;
}

/// The first word of the value 1. A second word is 0.
constexpr std::uint64_t bits_of_one(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::float16: return 0x3c00;
    case DType::bfloat16: return 0x3f80;
    case DType::float32: case DType::complex64: return std::bit_cast<std::uint32_t>(1.0F);
    case DType::float64: case DType::complex128: return std::bit_cast<std::uint64_t>(1.0);
    default: return 1;
  }  // clang-format on
}

template <class Bits>
Bits word_at(const std::byte* words, std::size_t i) {
  return load_unaligned<Bits>(words + i * sizeof(Bits));
}

/// A mask has a bit for each word, which is set unless the word is the usual one.
constexpr std::size_t mask_size_bytes(std::size_t words) { return (words + 7) / 8; }

/// ValueMode::counts: a mask of the words that are not 1, and those as numbers of one width. It
/// spares a short sample the bytes that a mask over the whole mode would spend on its parameters.
inline constexpr std::uint64_t kLeastCount = 2;
inline constexpr unsigned kMaxCountWidth = 8;
inline constexpr std::size_t kMaxCountsListed = 128;

/// ValueMode::table: the distinct words, and for each word its position among them.
inline constexpr std::size_t kMaxTableWords = 2048;
inline constexpr unsigned kMaxPlaceWidth = 32;

/// ValueMode::whole: each word is a whole number, stored as its distance up from the least one.
template <class Word>
struct WholeMode {
  using Bits = typename Word::Bits;

  std::uint64_t least = 0;  ///< In two's complement.

  Bits word_of(std::uint64_t number) const {
    if constexpr (Word::kIsFloat) {
      const auto whole = static_cast<std::int32_t>(least + number);
      return std::bit_cast<Bits>(static_cast<typename Word::Float>(whole));
    } else {
      return static_cast<Bits>(least + number);
    }
  }

  /// 0, -1, 1, -2 ... as 0, 1, 2, 3 ...
  std::uint64_t zigzag() const { return least << 1 ^ (0 - (least >> 63)); }

  const std::byte* read(const std::byte* at, const std::byte* end) {
    std::uint64_t zigzag = 0;
    at = read_varint(at, end, zigzag);
    least = zigzag >> 1 ^ (0 - (zigzag & 1));
    return at;
  }
};

/// ValueMode::scaled: each word is a whole number over a divisor, as pixels scaled to 0..1 are.
template <class Word>
struct ScaledMode {
  using Bits = typename Word::Bits;
  using Float = typename Word::Float;
  /// Up to here, a divisor is exact in a float32.
  static constexpr std::uint64_t kMaxDivisor = std::uint64_t{1} << 24;

  std::uint64_t divisor = 1;
  /// People scale both by `x / 255` and by `x * (1 / 255)`, whose last bits differ.
  bool by_reciprocal = false;
  WholeMode<Word> whole{};

  // A word is its whole number times factor(), over denominator(). One of the two is 1.
  Float factor() const { return by_reciprocal ? 1 / static_cast<Float>(divisor) : 1; }
  Float denominator() const { return by_reciprocal ? 1 : static_cast<Float>(divisor); }

  Bits word_of(std::uint64_t number) const {
    return std::bit_cast<Bits>(std::bit_cast<Float>(whole.word_of(number)) * factor() /
                               denominator());
  }

  std::uint64_t divisor_code() const { return divisor * 2 + (by_reciprocal ? 1 : 0); }

  const std::byte* read(const std::byte* at, const std::byte* end) {
    std::uint64_t code = 0;
    at = read_varint(at, end, code);
    divisor = code / 2;
    by_reciprocal = code % 2 != 0;
    return at != nullptr && divisor != 0 && divisor <= kMaxDivisor ? whole.read(at, end) : nullptr;
  }
};

/// While it lives, this thread rounds to nearest. The scaled mode divides, so a program that has
/// chosen another direction would otherwise write or read other bits.
class NearestRounding {
 public:
  NearestRounding() {
    // fegetround() would miss a direction that was set for the vector unit alone.
    const volatile float tiny = 0x1p-60F;
    if (1 + tiny == 1 && 1 - tiny == 1) [[likely]] {
      return;
    }
    std::fegetenv(&saved_.emplace());
    std::fesetround(FE_TONEAREST);
  }
  ~NearestRounding() {
    if (saved_) std::fesetenv(&*saved_);
  }
  NearestRounding(const NearestRounding&) = delete;
  NearestRounding& operator=(const NearestRounding&) = delete;

 private:
  std::optional<std::fenv_t> saved_;
};

/// ValueMode::float_bits: each word is stored as its distance down from the greatest bit pattern.
/// Down, because magnitudes thin out towards zero: most groups lie within a few powers of two of
/// the top, and only the groups with a tiny value need more bits.
template <class Word>
struct FloatBitsMode {
  using Bits = typename Word::Bits;
  static constexpr unsigned kHasSigns = 0x80;
  static constexpr std::size_t kSizeBytes = 1 + sizeof(Bits);

  Bits greatest = 0;
  unsigned shift = 0;      ///< The low bits that are 0 in every distance.
  unsigned sign_bits = 0;  ///< 1 if signs differ: each is then the lowest bit of its number.

  Bits word_of(std::uint64_t number) const {
    const std::uint64_t sign = (number & sign_bits) << (Word::kSizeBits - 1);
    return static_cast<Bits>((greatest - (number >> sign_bits << shift)) ^ sign);
  }

  const std::byte* read(const std::byte* at, const std::byte* end) {
    if (static_cast<std::size_t>(end - at) < kSizeBytes) return nullptr;
    const auto first = static_cast<unsigned>(*at);
    shift = first % kHasSigns;
    sign_bits = first / kHasSigns;
    greatest = load_unaligned<Bits>(at + 1);
    return shift < Word::kSizeBits ? at + kSizeBytes : nullptr;
  }

  std::byte* write(std::byte* out) const {
    *out = static_cast<std::byte>(shift | sign_bits * kHasSigns);
    return store_unaligned(greatest, out + 1);
  }
};

}  // namespace spmap::detail
