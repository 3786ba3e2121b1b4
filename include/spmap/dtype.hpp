#pragma once

/// \file
/// The types of value that spmap stores.

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "spmap/export.hpp"

namespace spmap {

/// The type of a value. The numbers are those stored in files.
enum class DType : std::uint8_t {
  boolean = 1,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// An IEEE half-precision float. C++20 has no such type, so use cast() to get numbers.
struct Float16 {
  std::uint16_t bits;  ///< The value as it is stored.
};
/// A bfloat16: the upper half of a `float`. Use cast() to get numbers.
struct BFloat16 {
  std::uint16_t bits;  ///< The value as it is stored.
};

/// The bytes that one value of the type takes.
constexpr std::size_t size_of(DType dtype) noexcept {
  constexpr std::uint8_t kSizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<std::size_t>(dtype)];
}

/// NumPy's name for the type: "bool", "float32".
SPMAP_API std::string_view name_of(DType dtype) noexcept;
/// The type that name_of() gives this name. An unknown name is an error that lists the known ones.
SPMAP_API DType parse_dtype(std::string_view name);

/// The DType of the C++ type `T`. It does not compile for a type that spmap cannot store.
template <class T>
constexpr DType dtype_of() noexcept {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    static_assert(sizeof(T) <= 8);
    constexpr int kStep = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::int8 : DType::uint8) +
                              kStep);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::complex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "spmap cannot store this type");
    return DType::complex128;
  }
}

}  // namespace spmap
