#pragma once

// Entries on their way to the writer are coo tensors with int64 coordinates, whose sizes are
// kAnySize where the input does not declare them.

#include <cstdint>

#include "core/structure.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

bool is_fully_known(ShapeSpan shape);

/// The entries of a batch's tensor in input order, with their samples numbered from `first_sample`.
Array coordinates_of(Tensor& tensor, std::int64_t first_sample);

/// Raises each size of `extent` to hold the entries. One outside their shape is an error.
void grow_extent(const Tensor& entries, Shape& extent);

Array with_samples_shifted(const Tensor& entries, std::int64_t shift);

/// The coordinates in samples of the shape `wanted`. They are reshaped row-major, unless the ranks
/// agree and the sizes are open.
Array coordinates_in(const Tensor& entries, const Shape& wanted);

/// The inverse of a row-major flattening; the first size does not matter.
void unflatten(std::int64_t place, ShapeSpan shape, std::int64_t* coordinates);

}  // namespace spmap::detail
