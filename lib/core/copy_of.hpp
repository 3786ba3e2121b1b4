#pragma once

#include <algorithm>

#include "spmap/array.hpp"

namespace spmap::detail {

/// The same values, in memory of their own.
inline Array copy_of(const Array& values) {
  Array copy = Array::allocate(values.dtype(), values.size());
  if (!copy.empty()) std::copy_n(values.data(), values.size_bytes(), copy.mutable_data());
  return copy;
}

}  // namespace spmap::detail
