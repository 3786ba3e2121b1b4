// Value types at run time: their names, the rounding of 16-bit floats, and casts of whole arrays.

#include "core/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/fail.hpp"

namespace spmap {
namespace detail {
namespace {

template <int FractionBits>
std::uint16_t round_to_16_bits(double value) {
  constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  constexpr std::uint64_t kInfinity = std::uint64_t{2 * kBias + 1} << FractionBits;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = bits >> 63U << 15U;
  if (std::isnan(value)) {
    return static_cast<std::uint16_t>(sign | kInfinity | 1U << (FractionBits - 1));
  }
  const int exponent = static_cast<int>(bits >> 52U & 0x7FFU) - 1023 + kBias;
  const std::uint64_t significand = (bits & ((1ULL << 52U) - 1)) | 1ULL << 52U;
  const int dropped = std::min(52 - FractionBits + std::max(0, 1 - exponent), 60);
  const std::uint64_t rounded =
      (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1U)) >> dropped;
  // The leading bit of a normal number, and any carry, add into the exponent.
  const auto base = static_cast<std::uint64_t>(std::max(exponent - 1, 0)) << FractionBits;
  return static_cast<std::uint16_t>(sign | std::min(base + rounded, kInfinity));
}

template <class To, class From>
std::size_t cast_values(const From* values, std::size_t count, To* out) {
  // No early exit, so that the loop vectorises.
  unsigned failed = 0;
  for (std::size_t i = 0; i < count; ++i) {
    failed |= convert_value(as_number(values[i]), out[i]) ? 0U : 1U;
  }
  if (failed == 0) return count;
  std::size_t position = 0;
  while (convert_value(as_number(values[position]), out[position])) ++position;
  return position;
}

constexpr std::array<std::string_view, 15> kDTypeNames = {
    "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

}  // namespace

float to_float(Float16 value) noexcept {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16U;
  const std::uint32_t shifted = (value.bits & 0x7FFFU) << 13U;
  if (shifted >= 0x7C00U << 13U) return std::bit_cast<float>(sign | 0x7F800000U | shifted);
  if (shifted >= 0x0400U << 13U) return std::bit_cast<float>(sign | (shifted + (112U << 23U)));
  const float subnormal = static_cast<float>(value.bits & 0x3FFU) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

float to_float(BFloat16 value) noexcept {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value.bits) << 16U);
}

void round_into(double value, Float16& out) noexcept { out.bits = round_to_16_bits<10>(value); }
void round_into(double value, BFloat16& out) noexcept { out.bits = round_to_16_bits<7>(value); }

DType promote(DType first, DType second) noexcept {
  const auto [low, high] = std::minmax(first, second);
  if (low == high || low == DType::boolean) return high;
  const auto is_integer = [](DType dtype) { return dtype < DType::float16; };
  if (is_integer(high)) {
    if (is_signed_integer(low) == is_signed_integer(high)) return high;
    if (size_of(low) > size_of(high)) return low;
    return high == DType::uint8    ? DType::int16
           : high == DType::uint16 ? DType::int32
           : high == DType::uint32 ? DType::int64
                                   : DType::float64;
  }
  const auto float_bytes = [&](DType dtype) {
    return is_integer(dtype)   ? 2 * size_of(dtype)
           : is_complex(dtype) ? size_of(dtype) / 2
                               : size_of(dtype);
  };
  const std::size_t bytes = std::max(float_bytes(low), float_bytes(high));
  if (is_complex(high)) return bytes > 4 ? DType::complex128 : DType::complex64;
  if (bytes == 2 && is_integer(low)) return high;
  return bytes > 4 ? DType::float64 : DType::float32;
}

std::size_t cast_into(const Array& values, DType dtype, Array& out) {
  out.reallocate(dtype, values.size());
  std::byte* target = out.mutable_data();
  return visit_dtype(values.dtype(), [&]<class From>(From) {
    return visit_dtype(dtype, [&]<class To>(To) {
      return cast_values(reinterpret_cast<const From*>(values.data()), values.size(),
                         reinterpret_cast<To*>(target));
    });
  });
}

std::string cast_failure(const Array& values, std::size_t position, DType dtype) {
  std::complex<double> value;
  const std::string text = visit_dtype(values.dtype(), [&]<class From>(From) {
    const auto number = as_number(reinterpret_cast<const From*>(values.data())[position]);
    convert_value(number, value);
    if constexpr (kIsComplex<From>) {
      return fmt::format("{}{:+}j", number.real(), number.imag());
    } else {
      return fmt::format("{}", number);
    }
  });
  if (value.imag() != 0 && !is_complex(dtype)) {
    return fmt::format("{} would lose its imaginary part in {}", text, name_of(dtype));
  }
  if (dtype < DType::float16 && std::isfinite(value.real()) &&
      value.real() != std::trunc(value.real())) {
    return fmt::format("{} has a fraction, so it does not fit {}", text, name_of(dtype));
  }
  return fmt::format("{} does not fit {}", text, name_of(dtype));
}

}  // namespace detail

Array cast(const Array& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  Array out;
  const std::size_t failed = detail::cast_into(values, dtype, out);
  if (failed != values.size()) {
    detail::fail(ErrorCode::invalid_argument, "value {}: {}", failed,
                 detail::cast_failure(values, failed, dtype));
  }
  return out;
}

std::string_view name_of(DType dtype) noexcept {
  const std::size_t position = static_cast<std::size_t>(dtype) - 1;
  return position < detail::kDTypeNames.size() ? detail::kDTypeNames[position] : "unknown";
}

DType parse_dtype(std::string_view name) {
  std::string known;
  for (std::size_t i = 0; i < detail::kDTypeNames.size(); ++i) {
    if (detail::kDTypeNames[i] == name) return static_cast<DType>(i + 1);
    known.append(i == 0 ? "" : ", ").append(detail::kDTypeNames[i]);
  }
  detail::fail(ErrorCode::wrong_type, "unknown dtype {}; expected one of {}",
               detail::in_quotes(name), known);
}

}  // namespace spmap
