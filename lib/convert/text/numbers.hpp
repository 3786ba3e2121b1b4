#pragma once

// Numbers from text. Plain numbers take a fast path, which is inlined into the parsers' loops.
// Every other spelling, and every error, takes the slow path in numbers.cpp.

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>
#include <type_traits>

#include "convert/text/cells.hpp"
#include "spmap/array.hpp"

namespace spmap::detail {

/// What stands before a number's fraction.
enum class DecimalMark : std::uint8_t { point, comma, either };

// The functions below take a cell as people write it: quoted, "+1", "1.5D-3" or "NaN". Their
// results are empty if the cell is no number.

template <class Float>
struct Rounded {
  Float value;
  bool overflowed;
};

/// Correctly rounded, for float and double.
template <class Float>
std::optional<Rounded<Float>> to_float(std::string_view cell, DecimalMark mark);

struct WholeNumber {
  std::uint64_t magnitude = 0;
  bool negative = false;
  bool has_fraction = false;  ///< Also for nan and inf.
  bool overflowed = false;
};

/// Exact, also where it is written as "3.0" or "1e18".
std::optional<WholeNumber> to_whole_number(std::string_view cell, DecimalMark mark);

inline bool is_number(std::string_view cell, DecimalMark mark) {
  return to_float<double>(cell, mark).has_value();
}

/// Empty unless the cell is a whole number from 0 to 2^63 - 1.
std::optional<std::int64_t> to_count(std::string_view cell, DecimalMark mark = DecimalMark::point);
/// As to_count(), with an error that calls the cell `what`.
std::int64_t parse_count(std::string_view cell, std::string_view what,
                         DecimalMark mark = DecimalMark::point);

/// fast_float on a plain number. Returns its end, or null.
const char* scan_float(const char* start, const char* limit, char point, float& value);
const char* scan_float(const char* start, const char* limit, char point, double& value);

inline std::uint64_t load_word(const char* place) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t word = 0;
  std::memcpy(&word, place, sizeof word);
  return word;
}

struct DigitRun {
  std::uint64_t value;
  unsigned length;
};

/// Up to 8 digits at once, with no branch on their number, which would often be mispredicted.
[[gnu::always_inline]] inline DigitRun digits_in_word(const char* place) {
  std::uint64_t word = load_word(place) ^ 0x3030303030303030U;
  const std::uint64_t others = ((word + 0x7676767676767676U) | word) & 0x8080808080808080U;
  const unsigned length = static_cast<unsigned>(std::countr_zero(others)) / 8;
  const unsigned half_shift = 32 - 4 * length;  // Twice, because a shift by 64 is undefined.
  word = word << half_shift << half_shift;
  word = (word * (10 << 8U | 1U) >> 8U) & 0x00ff00ff00ff00ffU;
  word = (word * (100 << 16U | 1U) >> 16U) & 0x0000ffff0000ffffU;
  return {word * (std::uint64_t{10000} << 32U | 1U) >> 32U, length};
}

template <class Number, std::size_t Count>
constexpr std::array<Number, Count> powers_of_ten() {
  std::array<Number, Count> powers{1};
  for (std::size_t i = 1; i < Count; ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}

inline constexpr auto kPowersOfTen = powers_of_ten<std::uint64_t, 9>();
/// The powers of ten that a double holds exactly.
inline constexpr auto kExactPowersOfTen = powers_of_ten<double, 23>();

/// The first 16 digits at most. It reads 16 bytes, so `place` must be in a TextChunk.
[[gnu::always_inline]] inline DigitRun scan_digits(const char* place) {
  const DigitRun first = digits_in_word(place);
  if (first.length < 8) return first;
  const DigitRun second = digits_in_word(place + 8);
  return {first.value * kPowersOfTen[second.length] + second.value, 8 + second.length};
}

/// Adds an exponent of one or two digits, which starts after the "e". Returns its end, or null.
[[gnu::always_inline]] inline const char* scan_short_exponent(const char* place, int& exponent) {
  const bool negative = *place == '-';
  place += negative || *place == '+' ? 1 : 0;
  if (!is_digit(*place)) return nullptr;
  int written = *place++ - '0';
  if (is_digit(*place)) written = 10 * written + (*place++ - '0');
  exponent += negative ? -written : written;
  return is_digit(*place) ? nullptr : place;
}

/// Reads a number of at most 15 digits from a TextChunk, and returns its end; null leaves it to
/// fast_float. Such digits and a small power of ten are both exact as doubles, so one division or
/// product rounds correctly. fast_float knows this too, but takes digits one by one, which was 40%
/// of a conversion's time.
template <class Float>
[[gnu::always_inline]] inline const char* scan_short_decimal(const char* place, char point,
                                                             Float& value) {
  if (FLT_EVAL_METHOD != 0) return nullptr;  // Wider registers would round twice.
  const std::uint64_t negative = *place == '-' ? 1 : 0;
  place += negative;
  if (!is_digit(*place)) return nullptr;
  DigitRun digits{static_cast<std::uint64_t>(*place - '0'), 1};
  if (is_digit(*++place)) {
    digits = scan_digits(place - 1);
    place += digits.length - 1;
  }
  int exponent = 0;
  if (*place == point) {
    // A ninth digit comes at random in float32 text, so both words are read without a branch.
    const DigitRun first = digits_in_word(place + 1);
    const DigitRun second = digits_in_word(place + 1 + first.length);
    const unsigned length = first.length + second.length;
    digits = {
        (digits.value * kPowersOfTen[first.length] + first.value) * kPowersOfTen[second.length] +
            second.value,
        digits.length + length};
    place += 1 + length;
    exponent = -static_cast<int>(length);
  }
  if (digits.length > 15) return nullptr;
  if ((*place | 0x20) == 'e') place = scan_short_exponent(place + 1, exponent);
  const auto power = static_cast<std::size_t>(std::abs(exponent));
  if (place == nullptr || power >= kExactPowersOfTen.size()) return nullptr;

  const auto whole = static_cast<double>(static_cast<std::int64_t>(digits.value));
  const auto bits = std::bit_cast<std::uint64_t>(exponent < 0 ? whole / kExactPowersOfTen[power]
                                                              : whole * kExactPowersOfTen[power]);
  // Rounding a second time can go wrong only from exactly midway between two floats.
  if (std::is_same_v<Float, float> && (bits & 0x1fffffffU) == 0x10000000U) return nullptr;
  value = static_cast<Float>(std::bit_cast<double>(bits | negative << 63U));
  return place;
}

/// Reads text straight into the target type, so that integers stay exact and floats are rounded
/// once. Narrow types are held wide, in range, until finish().
class ValueParser {
 public:
  /// `what` and `advice` are for messages; the advice is on a fraction where an integer is due.
  explicit ValueParser(DType dtype, DecimalMark mark = DecimalMark::point,
                       std::string_view what = "value", std::string_view advice = "");

  DType dtype() const noexcept { return dtype_; }
  std::size_t value_bytes() const noexcept { return value_bytes_; }
  /// Makes room for `count` values, reusing the memory of `values`.
  std::byte* prepare(Array& values, std::size_t count) const;
  /// The first `count` values, in the target type.
  Array finish(const Array& values, std::size_t count) const;

  /// The fast path, for a plain number in a TextChunk that ends at `limit`. Returns its end, which
  /// the caller must find to be a delimiter, or null to leave the cell to parse().
  [[gnu::always_inline]] const char* scan(const char* start, const char* limit,
                                          std::byte* out) const {
    if (held_ == DType::float64) return scan_real<double>(start, limit, out);
    if (held_ == DType::float32) return scan_real<float>(start, limit, out);
    return scan_integer(start, out);
  }

  /// Any spelling, "1+2j", "true" and "NA" too. What the type cannot hold is an error.
  void parse(std::string_view cell, std::byte* out) const;
  void parse(std::string_view real, std::string_view imaginary, std::byte* out) const;

  bool is_zero(const std::byte* value) const {
    if (held_ == DType::float64) return load<double>(value) == 0;
    if (held_ == DType::float32) return load<float>(value) == 0;
    if (is_integer_) return load<std::uint64_t>(value) == 0;
    if (held_ == DType::complex64) return load<std::complex<float>>(value) == 0.0F;
    return load<std::complex<double>>(value) == 0.0;
  }
  void negate(std::byte* value) const;
  void conjugate(std::byte* value) const;

 private:
  template <class T>
  static T load(const std::byte* place) {
    T value;
    std::memcpy(&value, place, sizeof value);
    return value;
  }

  template <class Float>
  [[gnu::always_inline]] const char* scan_real(const char* start, const char* limit,
                                               std::byte* out) const {
    Float value = 0;
    const char* end = scan_short_decimal(start, point_, value);
    if (end == nullptr) {
      end = scan_float(start + (*start == '+' && start[1] != '-' ? 1 : 0), limit, point_, value);
    }
    std::memcpy(out, &value, sizeof value);
    return std::abs(value) < float_limit_ ? end : nullptr;
  }

  const char* scan_integer(const char* start, std::byte* out) const {
    const bool negative = *start == '-';
    start += negative ? 1 : 0;
    const DigitRun digits = scan_digits(start);
    if (!is_integer_ || digits.length == 0) return nullptr;
    if (digits.value > (negative ? max_negative_ : max_positive_)) return nullptr;
    const std::uint64_t bits = negative ? 0 - digits.value : digits.value;
    std::memcpy(out, &bits, sizeof bits);
    return start + digits.length;
  }

  bool try_real(std::string_view cell, std::byte* out) const;
  bool try_complex(std::string_view cell, std::byte* out) const;
  void parse_real(std::string_view cell, std::byte* out) const;
  [[noreturn]] void refuse(std::string_view cell, std::string_view cause) const;

  DType dtype_;
  DType held_;
  std::size_t value_bytes_;
  DecimalMark mark_;
  char point_;
  bool is_integer_;
  double float_limit_;  // The least magnitude that would round to infinity.
  std::uint64_t max_positive_ = 0;
  std::uint64_t max_negative_ = 0;
  std::string_view what_;
  std::string_view advice_;
};

/// "1", "0" or "nan" for the words that stand for those, such as "True" and "NA".
std::optional<std::string_view> number_for_word(std::string_view cell);

/// Whether parse() could take the cell for some type.
bool is_value(std::string_view cell, DecimalMark mark);

}  // namespace spmap::detail
