#pragma once

// Arithmetic on shapes, and checking and cutting the arrays of a Tensor. A "checked" tensor is one
// that has passed check_structure(); the functions that ask for one do not check its bounds again.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "core/private_api.hpp"
#include "core/values.hpp"
#include "spmap/array.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

using ShapeSpan = std::span<const std::int64_t>;

inline constexpr std::int64_t kInt32Max = std::numeric_limits<std::int32_t>::max();
inline constexpr std::int64_t kInt64Max = std::numeric_limits<std::int64_t>::max();

/// The narrowest index type that holds `largest`.
constexpr DType index_dtype_for(std::int64_t largest) {
  return largest <= kInt32Max ? DType::int32 : DType::int64;
}

/// All sizes but the first.
inline ShapeSpan inner_sizes(ShapeSpan shape) { return shape.subspan(shape.empty() ? 0 : 1); }

/// Empty if a size is negative, or the sizes that are not 0 multiply to 2^63 or more.
SPMAP_PRIVATE_API std::optional<std::int64_t> try_product(ShapeSpan shape) noexcept;
/// As try_product(), but an error (invalid_argument).
SPMAP_PRIVATE_API std::int64_t product(ShapeSpan shape);

SPMAP_PRIVATE_API Shape with_sample_axis(std::int64_t samples, ShapeSpan sample_shape);

/// `wanted` with its one kAnySize, if any, filled in so that it has as many positions as `current`.
SPMAP_PRIVATE_API Shape resolve_shape(Shape wanted, ShapeSpan current);

/// The first number from `first` to `end` for which `reached` holds, or else `end`. Once it
/// holds, it must hold for all larger numbers.
template <class Predicate>
std::int64_t first_where(std::int64_t first, std::int64_t end, const Predicate& reached) {
  while (first < end) {
    const std::int64_t middle = first + (end - first) / 2;
    if (reached(middle)) {
      end = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

/// The numbers by which messages call the samples of a tensor: `rows`, or else from `first` on.
struct SampleNumbers {
  std::int64_t first = 0;
  std::span<const std::int64_t> rows{};

  std::int64_t operator()(std::int64_t position) const {
    return rows.empty() ? first + position : rows[static_cast<std::size_t>(position)];
  }
};

/// The array's values without a check of their type.
template <class T>
const T* data_of(const Array& array) noexcept {
  return reinterpret_cast<const T*>(array.data());
}
template <class T>
T* mutable_data_of(Array& array) {
  return reinterpret_cast<T*>(array.mutable_data());
}

inline std::span<const std::byte> bytes_of(const Array& array) noexcept {
  return {array.data(), array.size_bytes()};
}

/// The same values, in memory of their own.
inline Array copy_of(const Array& values) {
  Array copy = Array::allocate(values.dtype(), values.size());
  if (!copy.empty()) std::copy_n(values.data(), values.size_bytes(), copy.mutable_data());
  return copy;
}

/// One value of an int32 or int64 array.
inline std::int64_t integer_at(const Array& array, std::int64_t position) noexcept {
  return array.dtype() == DType::int32 ? data_of<std::int32_t>(array)[position]
                                       : data_of<std::int64_t>(array)[position];
}

/// An error unless the arrays' types and sizes suit the shape, and the pointers ascend from 0 to
/// the end. It does not look at indices.
SPMAP_PRIVATE_API void check_structure(const Tensor& tensor, SampleNumbers numbers = {});

/// A rank-1 csr tensor that is given as one row, as coo; any other tensor as it is.
Tensor unfold_single_row(const Tensor& tensor);

/// Samples `first` to `end` of a checked csr, dense or ragged tensor. Only the pointers are
/// copied, as int64.
SPMAP_PRIVATE_API Tensor slice_samples(const Tensor& tensor, std::int64_t first, std::int64_t end);
Batch slice_samples(const Batch& batch, std::int64_t first, std::int64_t end);

/// The number of values before `sample`, in a checked csr, dense or ragged tensor.
std::int64_t values_before(const Tensor& tensor, std::int64_t sample);

/// About the size of the arrays of samples `first` to `end` of a checked batch without coo.
std::uint64_t size_bytes_of(const Batch& batch, std::int64_t first, std::int64_t end);
/// The end of the longest run of samples from `first` on whose arrays take about `size_bytes`. It
/// has at least one sample.
std::int64_t end_of_chunk(const Batch& batch, std::int64_t first, std::uint64_t size_bytes);

/// Casts the values of a checked tensor. An error names the sample.
void cast_tensor(Tensor& tensor, DType dtype, SampleNumbers numbers);

/// An error unless every sample of a checked ragged uint8 tensor is UTF-8.
void check_utf8(const Tensor& tensor, SampleNumbers numbers);

}  // namespace spmap::detail
