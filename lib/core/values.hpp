#pragma once

// The bridge from a DType, which is known at run time, to C++ types. Code dispatches once for each
// array with a visit_...() function, and its loop then applies the rules for single values below.

#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

#include "spmap/array.hpp"
#include "spmap/dtype.hpp"

namespace spmap::detail {

/// A stored bool. Any byte is a valid one, which is not so for `bool`.
struct BoolByte {
  std::uint8_t byte;
};

/// Calls `visitor(T{})` with the C++ type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {  // clang-format off
    case DType::boolean: return visitor(BoolByte{});
    case DType::int8: return visitor(std::int8_t{});
    case DType::int16: return visitor(std::int16_t{});
    case DType::int32: return visitor(std::int32_t{});
    case DType::int64: return visitor(std::int64_t{});
    case DType::uint8: return visitor(std::uint8_t{});
    case DType::uint16: return visitor(std::uint16_t{});
    case DType::uint32: return visitor(std::uint32_t{});
    case DType::uint64: return visitor(std::uint64_t{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::complex64: return visitor(std::complex<float>{});
    case DType::complex128: break;
  }  // clang-format on
  return visitor(std::complex<double>{});
}

/// Calls `visitor(T{})` with std::int32_t or std::int64_t.
template <class Visitor>
decltype(auto) visit_index_dtype(DType dtype, Visitor&& visitor) {
  if (dtype == DType::int32) return visitor(std::int32_t{});
  return visitor(std::int64_t{});
}

constexpr bool is_index_dtype(DType dtype) {
  return dtype == DType::int32 || dtype == DType::int64;
}
constexpr bool is_signed_integer(DType dtype) {
  return dtype >= DType::int8 && dtype <= DType::int64;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype >= DType::uint8 && dtype <= DType::uint64;
}
constexpr bool is_float(DType dtype) { return dtype >= DType::float16 && dtype <= DType::float64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }

/// NumPy's common type. Both kinds of 16-bit floats together make float32.
DType promote(DType first, DType second) noexcept;

/// A value that is only moved, never read.
template <std::size_t Size>
struct ValueBits {
  std::array<std::byte, Size> bytes;
};

/// Calls `visitor(ValueBits<N>{})`, so that a kernel is compiled for five sizes, not fifteen types.
template <class Visitor>
decltype(auto) visit_value_size(DType dtype, Visitor&& visitor) {
  switch (size_of(dtype)) {  // clang-format off
    case 1: return visitor(ValueBits<1>{});
    case 2: return visitor(ValueBits<2>{});
    case 4: return visitor(ValueBits<4>{});
    case 8: return visitor(ValueBits<8>{});
    default: return visitor(ValueBits<16>{});
  }  // clang-format on
}

float to_float(Float16 value) noexcept;
float to_float(BFloat16 value) noexcept;

/// Rounds once, to the nearest and ties to even. What is too large becomes infinite.
void round_into(double value, Float16& out) noexcept;
void round_into(double value, BFloat16& out) noexcept;

// The rules for every cast, and for every sum of duplicates.

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

/// `value` as a type that has arithmetic.
template <class T>
auto as_number(T value) noexcept {
  if constexpr (std::is_same_v<T, BoolByte>) {
    return static_cast<std::uint8_t>(value.byte != 0);
  } else if constexpr (kIsHalf<T>) {
    return to_float(value);
  } else {
    return value;
  }
}

/// Exact, or else with the lowest bit set, so that rounding the result further rounds only once.
template <class Number>
double to_sticky_double(Number value) noexcept {
  if constexpr (std::is_integral_v<Number> && sizeof(Number) == 8) {
    const bool large = std::cmp_greater(value, 1LL << 53) || std::cmp_less(value, -(1LL << 53));
    if (large && (value & 0xFFF) != 0) value = (value & ~Number{0xFFF}) | 0x800;
  }
  return static_cast<double>(value);
}

template <class Integer, class Number>
bool convert_to_integer(Number value, Integer& out) noexcept {
  if constexpr (std::is_integral_v<Number>) {
    out = static_cast<Integer>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
    return std::in_range<Integer>(value);
  } else {
    using Limits = std::numeric_limits<Integer>;
    constexpr Number kEnd = Number{2} * static_cast<Number>(Integer{1} << (Limits::digits - 1));
    const bool in_range = value >= static_cast<Number>(Limits::min()) && value < kEnd;
    out = static_cast<Integer>(in_range ? value : 0);
    return static_cast<Number>(out) == value;
  }
}

/// False for overflow, a fraction into an integer and a lost imaginary part.
template <class To, class Number>
bool convert_value(Number value, To& out) noexcept {
  if constexpr (kIsComplex<To>) {
    typename To::value_type real{};
    typename To::value_type imaginary{};
    bool fits = true;
    if constexpr (kIsComplex<Number>) {
      fits = convert_value(value.real(), real) && convert_value(value.imag(), imaginary);
    } else {
      fits = convert_value(value, real);
    }
    out = To(real, imaginary);
    return fits;
  } else if constexpr (kIsComplex<Number>) {
    return convert_value(value.real(), out) && value.imag() == 0;
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    out.byte = static_cast<std::uint8_t>(value != 0);
    return value == 0 || value == 1;
  } else if constexpr (std::is_integral_v<To>) {
    return convert_to_integer(value, out);
  } else if constexpr (kIsHalf<To>) {
    round_into(to_sticky_double(value), out);
    return !std::isinf(to_float(out)) || std::isinf(value);
  } else {
    out = static_cast<To>(value);
    return sizeof(To) >= sizeof(Number) || std::is_integral_v<Number> ||
           std::isinf(out) == std::isinf(value);
  }
}

/// Adds `value` to `sum`; false on overflow. Bools are or-ed.
template <class T>
bool add_value(T& sum, T value) noexcept {
  if constexpr (std::is_same_v<T, BoolByte>) {
    sum.byte = static_cast<std::uint8_t>((sum.byte | value.byte) != 0);
    return true;
  } else if constexpr (std::is_integral_v<T>) {
    return !__builtin_add_overflow(sum, value, &sum);
  } else if constexpr (kIsHalf<T>) {
    return convert_value(double{to_float(sum)} + double{to_float(value)}, sum);
  } else if constexpr (kIsComplex<T>) {
    auto real = sum.real();
    auto imaginary = sum.imag();
    const bool fits = add_value(real, value.real()) && add_value(imaginary, value.imag());
    sum = T(real, imaginary);
    return fits;
  } else {
    const bool was_infinite = std::isinf(sum) || std::isinf(value);
    sum += value;
    return was_infinite || !std::isinf(sum);
  }
}

/// Casts `values` into `out`. Returns the position of the first value that cannot be cast, or
/// values.size().
std::size_t cast_into(const Array& values, DType dtype, Array& out);

/// Why that value cannot be cast: "300 does not fit int8".
std::string cast_failure(const Array& values, std::size_t position, DType dtype);

}  // namespace spmap::detail
