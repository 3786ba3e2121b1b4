#include "convert/driver/entries.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "convert/limits.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"

namespace spmap::detail {

namespace {

constexpr std::int64_t kMaxRowsPerBatch = 1 << 16;

bool rows_ascend(std::span<const std::int64_t> coordinates) {
  std::int64_t steps = 0;
  for (std::size_t i = 2; i < coordinates.size(); i += 2) {
    steps |= coordinates[i] - coordinates[i - 2];
  }
  return steps >= 0;
}

/// A negative coordinate is the largest of all.
std::uint64_t largest_on_axis(std::span<const std::int64_t> coordinates, std::size_t axis,
                              std::size_t rank) {
  // Several maxima, so that a comparison need not wait for the one before.
  std::array<std::uint64_t, 4> largest{};
  std::size_t i = axis;
  while (i + (largest.size() - 1) * rank < coordinates.size()) {
    for (std::uint64_t& each : largest) {
      each = std::max(each, static_cast<std::uint64_t>(coordinates[i]));
      i += rank;
    }
  }
  for (; i < coordinates.size(); i += rank) {
    largest[0] = std::max(largest[0], static_cast<std::uint64_t>(coordinates[i]));
  }
  return std::ranges::max(largest);
}

/// The inverse of a row-major flattening; the first size does not matter.
void unflatten(std::int64_t place, ShapeSpan shape, std::int64_t* coordinates) {
  for (std::size_t axis = shape.size(); axis-- > 1; place /= shape[axis]) {
    coordinates[axis] = place % shape[axis];
  }
  if (!shape.empty()) coordinates[0] = place;
}

}  // namespace

bool is_fully_known(ShapeSpan shape) { return std::ranges::count(shape, kAnySize) == 0; }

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
        fail(ErrorCode::invalid_argument, {.sample = first_sample + row},
             "index {} is out of range for the shape {}", index, shape_text(sample_shape));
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
    const std::uint64_t largest = largest_on_axis(coordinates, axis, rank);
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

RowCollector::RowCollector(std::int64_t width, DType dtype, std::size_t batch_bytes,
                           std::function<void(Tensor)> take)
    : width_(width), batch_bytes_(batch_bytes), take_(std::move(take)), dtype_(dtype) {}

bool RowCollector::add(std::span<const std::int64_t> coordinates, const Array& values) {
  const std::size_t count = values.size();
  if (count == 0) return true;
  const std::int64_t last_row = coordinates[2 * count - 2];
  entries_ += static_cast<std::int64_t>(count);
  if (coordinates[0] < next_row_ || !rows_ascend(coordinates)) return false;
  if (!is_in_proportion(last_row, entries_)) return false;
  if (held_indices_.size() * sizeof(std::int64_t) > batch_bytes_) return false;

  std::size_t first = 0;
  while (first < count && coordinates[2 * first] == next_row_) ++first;
  hold(coordinates.first(2 * first), values.slice(0, first));
  if (first == count) return true;
  release_held_row();

  std::size_t last = count;
  while (last > first && coordinates[2 * last - 2] == last_row) --last;
  add_whole_rows(coordinates.subspan(2 * first, 2 * (last - first)),
                 values.slice(first, last - first));
  add_empty_rows_before(last_row);
  hold(coordinates.subspan(2 * last), values.slice(last, count - last));
  return true;
}

void RowCollector::finish(std::int64_t rows) {
  if (!held_indices_.empty()) release_held_row();
  add_empty_rows_before(rows);
}

Array RowCollector::held_coordinates() const {
  std::vector<std::int64_t> coordinates;
  for (const std::int64_t index : held_indices_) {
    coordinates.insert(coordinates.end(), {next_row_, index});
  }
  return {std::move(coordinates)};
}

Array RowCollector::held_values() const {
  return Array::borrow(dtype_, held_values_.data(), held_indices_.size());
}

void RowCollector::hold(std::span<const std::int64_t> coordinates, const Array& values) {
  for (std::size_t i = 1; i < coordinates.size(); i += 2) held_indices_.push_back(coordinates[i]);
  held_values_.insert(held_values_.end(), values.data(), values.data() + values.size_bytes());
}

void RowCollector::release_held_row() {
  indptr_ = {0, static_cast<std::int64_t>(held_indices_.size())};
  extend(1, indptr_, held_indices_, held_values());
  held_indices_.clear();
  held_values_.clear();
}

void RowCollector::add_whole_rows(std::span<const std::int64_t> coordinates, const Array& values) {
  const std::size_t count = values.size();
  if (indices_.size() < count) indices_.resize(count);
  for (std::size_t first = 0; first < count;) {
    if (coordinates[2 * first] - next_row_ >= kMaxRowsPerBatch) {
      add_empty_rows_before(coordinates[2 * first]);
    }
    const std::int64_t rows =
        std::min(coordinates[2 * count - 2] + 1 - next_row_, kMaxRowsPerBatch);
    indptr_.assign(static_cast<std::size_t>(rows) + 1, 0);
    // Each entry overwrites its row's end, which needs no branch; empty rows are filled in below.
    std::size_t last = first;
    for (; last < count && coordinates[2 * last] - next_row_ < rows; ++last) {
      indices_[last - first] = coordinates[2 * last + 1];
      indptr_[coordinates[2 * last] - next_row_ + 1] = static_cast<std::int64_t>(last - first + 1);
    }
    for (std::size_t i = 1; i < indptr_.size(); ++i)
      indptr_[i] = std::max(indptr_[i], indptr_[i - 1]);
    extend(rows, indptr_, std::span(indices_).first(last - first),
           values.slice(first, last - first));
    first = last;
  }
}

void RowCollector::add_empty_rows_before(std::int64_t row) {
  while (next_row_ < row) {
    const std::int64_t rows = std::min(row - next_row_, kMaxRowsPerBatch);
    indptr_.assign(static_cast<std::size_t>(rows) + 1, 0);
    extend(rows, indptr_, Array::allocate(DType::int64, 0), Array::allocate(dtype_, 0));
  }
}

void RowCollector::extend(std::int64_t rows, Array indptr, Array indices, Array values) {
  take_(Tensor::csr({rows, width_}, std::move(indptr), std::move(indices), std::move(values)));
  next_row_ += rows;
}

}  // namespace spmap::detail
