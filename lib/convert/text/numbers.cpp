// The slow path for numbers: every spelling that people use, and the checks that a value fits.

#include "convert/text/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

template <class Float>
const char* scan_with_fast_float(const char* start, const char* limit, char point, Float& value) {
  const fast_float::parse_options options(fast_float::chars_format::general, point);
  const auto result = fast_float::from_chars_advanced(start, limit, value, options);
  // Out of range, the value is zero or infinity; only some versions also report it.
  return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

/// The cell in the spelling that fast_float reads; empty if it has the wrong decimal mark.
std::string plain_spelling(std::string_view cell, DecimalMark mark) {
  constexpr std::string_view kMinusSign = "\xe2\x88\x92";
  std::string text(trimmed(unquoted(cell)));
  if (text.starts_with(kMinusSign)) text.replace(0, kMinusSign.size(), "-");
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    char& c = text[i];
    if (c == '.' && mark == DecimalMark::comma) return {};
    if (c == ',' && mark != DecimalMark::point && i + 1 < text.size()) c = '.';
    if (c == 'd' || c == 'D' || c == 'E') c = 'e';
  }
  return text;
}

template <class Float>
std::optional<Rounded<Float>> from_plain_spelling(std::string_view text, char point) {
  if (text.empty()) return std::nullopt;
  Float value = 0;
  const char* const limit = text.data() + text.size();
  if (scan_float(text.data(), limit, point, value) != limit) return std::nullopt;
  return Rounded<Float>{value, std::isinf(value) && is_digit(text.back())};
}

/// Saturates far beyond the length of any line.
std::int64_t exponent_in(std::string_view text) {
  std::int64_t exponent = 0;
  for (const char c : text) {
    if (is_digit(c)) exponent = std::min<std::int64_t>(exponent * 10 + (c - '0'), 1'000'000'000);
  }
  return text.starts_with('-') ? -exponent : exponent;
}

void append_digit(WholeNumber& number, unsigned digit) {
  if (__builtin_mul_overflow(number.magnitude, 10U, &number.magnitude) ||
      __builtin_add_overflow(number.magnitude, digit, &number.magnitude)) {
    number.overflowed = true;
  }
}

DType held_dtype_of(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return DType::float64;
  if (is_float(dtype) || is_complex(dtype) || dtype == DType::uint64) return dtype;
  return DType::int64;
}

double float_limit_of(DType dtype) {
  if (dtype == DType::float16) return 0x1.ffep15;
  if (dtype == DType::bfloat16) return 0x1.ffp127;
  return std::numeric_limits<double>::infinity();
}

/// The parts of "1+2j", "(1-2j)" or "2i".
std::optional<std::pair<std::string_view, std::string_view>> complex_parts(std::string_view cell,
                                                                           DecimalMark mark) {
  std::string_view text = trimmed(unquoted(cell));
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  if (!text.ends_with('j') && !text.ends_with('i') && !text.ends_with('J')) return std::nullopt;
  text.remove_suffix(1);
  std::size_t sign = text.find_last_of("+-");
  if (sign != std::string_view::npos && sign > 0 && (text[sign - 1] | 0x20) == 'e') {
    sign = text.find_last_of("+-", sign - 1);
  }
  if (sign == std::string_view::npos) sign = 0;
  const std::string_view real = sign == 0 ? "0" : text.substr(0, sign);
  const std::string_view imaginary = text.substr(sign);
  if (!is_number(real, mark) || !is_number(imaginary, mark)) return std::nullopt;
  return std::pair(real, imaginary);
}

// The sign is the last bit of a little-endian float.
void flip_sign(std::byte* float_end) { float_end[-1] ^= std::byte{0x80}; }

}  // namespace

const char* scan_float(const char* start, const char* limit, char point, float& value) {
  return scan_with_fast_float(start, limit, point, value);
}

const char* scan_float(const char* start, const char* limit, char point, double& value) {
  return scan_with_fast_float(start, limit, point, value);
}

template <class Float>
std::optional<Rounded<Float>> to_float(std::string_view cell, DecimalMark mark) {
  if (mark != DecimalMark::comma) {
    if (const auto plain = from_plain_spelling<Float>(cell, '.')) return plain;
  }
  return from_plain_spelling<Float>(plain_spelling(cell, mark), '.');
}

template std::optional<Rounded<float>> to_float(std::string_view, DecimalMark);
template std::optional<Rounded<double>> to_float(std::string_view, DecimalMark);

std::optional<WholeNumber> to_whole_number(std::string_view cell, DecimalMark mark) {
  const std::string spelling = plain_spelling(cell, mark);
  if (!from_plain_spelling<double>(spelling, '.')) return std::nullopt;
  std::string_view text = spelling;
  WholeNumber number{.negative = text.starts_with('-')};
  if (number.negative) text.remove_prefix(1);
  if (!is_digit(text.front()) && text.front() != '.') return WholeNumber{.has_fraction = true};

  const std::string_view mantissa = text.substr(0, text.find('e'));
  const std::size_t point = std::min(mantissa.find('.'), mantissa.size());
  std::int64_t whole_digits = static_cast<std::int64_t>(point);
  if (mantissa.size() < text.size()) whole_digits += exponent_in(text.substr(mantissa.size() + 1));
  for (const char c : mantissa) {
    if (c == '.') continue;
    if (whole_digits-- > 0) {
      append_digit(number, static_cast<unsigned>(c - '0'));
    } else if (c != '0') {
      number.has_fraction = true;
    }
  }
  while (whole_digits-- > 0 && number.magnitude != 0 && !number.overflowed) append_digit(number, 0);
  number.negative = number.negative && (number.magnitude != 0 || number.overflowed);
  return number;
}

std::optional<std::int64_t> to_count(std::string_view cell, DecimalMark mark) {
  const auto number = to_whole_number(cell, mark);
  if (!number || number->negative || number->has_fraction || number->overflowed ||
      number->magnitude > std::numeric_limits<std::int64_t>::max()) {
    return std::nullopt;
  }
  return static_cast<std::int64_t>(number->magnitude);
}

std::int64_t parse_count(std::string_view cell, std::string_view what, DecimalMark mark) {
  if (const auto count = to_count(cell, mark)) return *count;
  if (cell.empty()) fail(ErrorCode::format, "the {} is missing", what);
  const auto number = to_whole_number(cell, mark);
  const char* cause = "does not fit 63 bits";
  if (!number || number->has_fraction) {
    cause = "is not a whole number";
  } else if (number->negative) {
    cause = "is negative";
  }
  fail(ErrorCode::format, "the {} {} {}", what, in_quotes(cell), cause);
}

ValueParser::ValueParser(DType dtype, DecimalMark mark, std::string_view what,
                         std::string_view advice)
    : dtype_(dtype),
      held_(held_dtype_of(dtype)),
      value_bytes_(size_of(held_)),
      mark_(mark),
      point_(mark == DecimalMark::comma ? ',' : '.'),
      is_integer_(!is_float(dtype) && !is_complex(dtype)),
      float_limit_(float_limit_of(dtype)),
      what_(what),
      advice_(advice) {
  if (!is_integer_) return;
  max_positive_ = dtype == DType::boolean ? 1 : ~std::uint64_t{0} >> (64 - 8 * size_of(dtype));
  if (is_signed_integer(dtype)) {
    max_positive_ /= 2;
    max_negative_ = max_positive_ + 1;
  }
}

std::byte* ValueParser::prepare(Array& values, std::size_t count) const {
  values.reallocate(held_, count + 1);  // One spare, for a scan that fails.
  return values.mutable_data();
}

Array ValueParser::finish(const Array& values, std::size_t count) const {
  return cast(values.slice(0, count), dtype_);
}

bool ValueParser::try_real(std::string_view cell, std::byte* out) const {
  const auto store = [&](const auto& rounded) {
    if (!rounded) return false;
    if (rounded->overflowed ||
        (std::isfinite(rounded->value) && std::abs(rounded->value) >= float_limit_)) {
      refuse(cell, fmt::format("does not fit {}", name_of(dtype_)));
    }
    std::memcpy(out, &rounded->value, sizeof rounded->value);
    return true;
  };
  if (held_ == DType::float32 || held_ == DType::complex64) {
    return store(to_float<float>(cell, mark_));
  }
  if (!is_integer_) return store(to_float<double>(cell, mark_));

  const auto number = to_whole_number(cell, mark_);
  if (!number) return false;
  if (number->has_fraction) {
    refuse(cell, fmt::format("is not a whole number, as {} needs{}", name_of(dtype_), advice_));
  }
  if (number->overflowed ||
      number->magnitude > (number->negative ? max_negative_ : max_positive_)) {
    refuse(cell, fmt::format("does not fit {}", name_of(dtype_)));
  }
  const std::uint64_t bits = number->negative ? 0 - number->magnitude : number->magnitude;
  std::memcpy(out, &bits, sizeof bits);
  return true;
}

bool ValueParser::try_complex(std::string_view cell, std::byte* out) const {
  const auto parts = complex_parts(cell, mark_);
  if (parts) parse(parts->first, parts->second, out);
  return parts.has_value();
}

void ValueParser::parse_real(std::string_view cell, std::byte* out) const {
  if (!try_real(cell, out)) refuse(cell, "is not a number");
}

void ValueParser::parse(std::string_view cell, std::byte* out) const {
  std::fill_n(out, value_bytes_, std::byte{0});
  if (try_real(cell, out) || try_complex(cell, out)) return;
  if (unquoted(cell).empty()) {
    fail(ErrorCode::format, "the {} is missing; an empty cell could mean 0 or nan", what_);
  }
  const auto number = number_for_word(cell);
  if (!number || (is_integer_ && number == "nan")) refuse(cell, "is not a number");
  parse_real(*number, out);
}

void ValueParser::parse(std::string_view real, std::string_view imaginary, std::byte* out) const {
  parse_real(real, out);
  if (is_complex(dtype_)) {
    parse_real(imaginary, out + value_bytes_ / 2);
    return;
  }
  const auto lost = to_float<double>(imaginary, mark_);
  if (!lost) refuse(imaginary, "is not a number");
  if (lost->value != 0) {
    fail(ErrorCode::format,
         "{} cannot hold the imaginary part {}; give --dtype complex64 or complex128",
         name_of(dtype_), in_quotes(imaginary));
  }
}

void ValueParser::negate(std::byte* value) const {
  if (!is_integer_) {
    flip_sign(value + value_bytes_);
    if (is_complex(held_)) flip_sign(value + value_bytes_ / 2);
    return;
  }
  const auto bits = load<std::uint64_t>(value);
  const std::uint64_t negated = 0 - bits;
  const bool negative = held_ == DType::int64 && static_cast<std::int64_t>(bits) < 0;
  if (negative ? negated > max_positive_ : bits > max_negative_) {
    fail(ErrorCode::format, "the value's negative, for the mirrored entry, does not fit {}",
         name_of(dtype_));
  }
  std::memcpy(value, &negated, sizeof negated);
}

void ValueParser::conjugate(std::byte* value) const {
  if (is_complex(held_)) flip_sign(value + value_bytes_);
}

void ValueParser::refuse(std::string_view cell, std::string_view cause) const {
  fail(ErrorCode::format, "the {} {} {}", what_, in_quotes(cell), cause);
}

std::optional<std::string_view> number_for_word(std::string_view cell) {
  if (cell.size() > 8) return std::nullopt;
  const std::string word = lower_case(unquoted(cell));
  if (word == "true") return "1";
  if (word == "false") return "0";
  if (word == "na" || word == "n/a" || word == "#n/a" || word == "<na>" || word == "null") {
    return "nan";
  }
  return std::nullopt;
}

bool is_value(std::string_view cell, DecimalMark mark) {
  return is_number(cell, mark) || number_for_word(cell) || complex_parts(cell, mark);
}

}  // namespace spmap::detail
