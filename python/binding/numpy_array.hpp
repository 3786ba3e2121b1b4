#pragma once

// All use of NumPy's C API. It makes an array several times faster than nanobind's ndarray does,
// and knows bfloat16.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>

#include "spmap/tensor.hpp"

namespace spmap::python {

namespace nb = nanobind;

using Sizes = std::span<const std::int64_t>;

void import_numpy();

/// NumPy has bfloat16 only through ml_dtypes. Without that package, such values come as float32.
nb::object numpy_dtype(DType dtype);

/// An ndarray that shares the memory of `values` and keeps it alive.
nb::object to_numpy(const Array& values, Sizes shape);
nb::object to_numpy(const Array& values);
/// As to_numpy(), but a NumPy scalar if `shape` is empty.
nb::object to_numpy_or_scalar(const Array& values, Sizes shape);

/// None for kAnySize.
nb::tuple to_shape_tuple(Sizes shape);

/// The values of an ndarray in row-major order, borrowed from `owner`.
struct NumpyArray {
  Array values;
  Shape shape;
  nb::object owner;
};

/// Reads what np.asarray() makes of `object`, which must be numbers of a type that can be stored.
/// It is copied only if it is strided, misaligned or in the other byte order.
NumpyArray from_numpy(nb::handle object);

/// Whether `object` is a Python or NumPy number, or a plain ndarray of numbers.
bool is_numeric(nb::handle object);
bool is_number(nb::handle object);

}  // namespace spmap::python
