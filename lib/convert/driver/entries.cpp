#include "convert/driver/entries.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/layouts.hpp"

namespace spmap::detail {

bool is_fully_known(ShapeSpan shape) { return std::ranges::count(shape, kAnySize) == 0; }

void unflatten(std::int64_t place, ShapeSpan shape, std::int64_t* coordinates) {
  for (std::size_t axis = shape.size(); axis-- > 1; place /= shape[axis]) {
    coordinates[axis] = place % shape[axis];
  }
  if (!shape.empty()) coordinates[0] = place;
}

Array coordinates_of(Tensor& tensor, std::int64_t first_sample) {
  check_structure(tensor, {first_sample});
  tensor = to_csr(tensor, {first_sample});
  const ShapeSpan sample_shape = inner_sizes(tensor.shape);
  const std::int64_t sample_size = product(sample_shape);
  Array coordinates = Array::allocate(DType::int64, tensor.values.size() * tensor.shape.size());
  auto* out = mutable_data_of<std::int64_t>(coordinates);
  std::int64_t entry = 0;
  for (std::int64_t row = 0; row < tensor.samples(); ++row) {
    for (const std::int64_t end = integer_at(tensor.indptr, row + 1); entry < end; ++entry) {
      const std::int64_t index = integer_at(tensor.indices, entry);
      if (index < 0 || index >= sample_size) {
        fail(ErrorCode::invalid_argument, "sample {}: index {} is out of range for the shape {}",
             first_sample + row, index, shape_text(sample_shape));
      }
      out[0] = first_sample + row;
      unflatten(index, sample_shape, out + 1);
      out += tensor.shape.size();
    }
  }
  return coordinates;
}

void grow_extent(const Tensor& entries, Shape& extent) {
  const std::size_t rank = entries.shape.size();
  const auto coordinates = entries.indices.as<std::int64_t>();
  for (std::size_t axis = 0; axis < rank; ++axis) {
    std::uint64_t largest = 0;  // A negative coordinate is the largest of all.
    for (std::size_t i = axis; i < coordinates.size(); i += rank) {
      largest = std::max(largest, static_cast<std::uint64_t>(coordinates[i]));
    }
    const std::int64_t size = entries.shape[axis];
    if (largest >= static_cast<std::uint64_t>(size == kAnySize ? kInt64Max : size)) {
      fail(ErrorCode::invalid_argument, "the index {} on axis {} is out of range for the shape {}",
           static_cast<std::int64_t>(largest), axis, shape_text(entries.shape));
    }
    extent[axis] = std::max(extent[axis], static_cast<std::int64_t>(largest) + 1);
  }
}

Array with_samples_shifted(const Tensor& entries, std::int64_t shift) {
  if (shift == 0) return entries.indices;
  const auto given = entries.indices.as<std::int64_t>();
  std::vector<std::int64_t> shifted(given.begin(), given.end());
  for (std::size_t i = 0; i < shifted.size(); i += entries.shape.size()) {
    if (__builtin_add_overflow(shifted[i], shift, &shifted[i])) {
      fail(ErrorCode::invalid_argument, "the number of samples does not fit 63 bits");
    }
  }
  return {std::move(shifted)};
}

Array coordinates_in(const Tensor& entries, const Shape& wanted) {
  const ShapeSpan given = inner_sizes(entries.shape);
  if (given.size() == wanted.size() &&
      (!is_fully_known(given) || std::ranges::equal(inner_sizes(given), inner_sizes(wanted)))) {
    return entries.indices;
  }
  const Array flat = flatten_coordinates(entries.indices, entries.shape, {});
  const auto places = flat.as<std::int64_t>();
  const std::size_t rank = wanted.size() + 1;
  Array coordinates = Array::allocate(DType::int64, places.size() * rank);
  auto* out = mutable_data_of<std::int64_t>(coordinates);
  for (std::size_t entry = 0; entry < places.size(); ++entry, out += rank) {
    out[0] = data_of<std::int64_t>(entries.indices)[entry * entries.shape.size()];
    unflatten(places[entry], wanted, out + 1);
  }
  return coordinates;
}

}  // namespace spmap::detail
