#pragma once

// Turning rows into entries and entries into rows. On their way to the writer, entries are coo
// tensors with int64 coordinates, whose sizes are kAnySize where the input does not declare them.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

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

/// Turns the entries of a matrix that come row by row into batches, which spares the writer its
/// sort.
class RowCollector {
 public:
  /// `take` gets the next rows as csr.
  RowCollector(std::int64_t width, DType dtype, std::size_t batch_bytes,
               std::function<void(Tensor)> take);

  /// False if a row goes back, lies out of proportion far ahead, or outgrows a batch. These entries
  /// and the held ones must then be sorted.
  bool add(std::span<const std::int64_t> coordinates, const Array& values);
  /// Adds the last row, and empty ones up to `rows`.
  void finish(std::int64_t rows);
  /// The entries that were accepted but not yet passed on. The values are borrowed.
  Array held_coordinates() const;
  Array held_values() const;

 private:
  void hold(std::span<const std::int64_t> coordinates, const Array& values);
  void release_held_row();
  void add_whole_rows(std::span<const std::int64_t> coordinates, const Array& values);
  void add_empty_rows_before(std::int64_t row);
  void extend(std::int64_t rows, Array indptr, Array indices, Array values);

  std::int64_t width_;
  std::size_t batch_bytes_;
  std::function<void(Tensor)> take_;
  DType dtype_;
  std::int64_t entries_ = 0;
  /// The first row that was not passed on. Its entries so far are held, since the next chunk
  /// may have more.
  std::int64_t next_row_ = 0;
  std::vector<std::int64_t> held_indices_;
  std::vector<std::byte> held_values_;
  std::vector<std::int64_t> indptr_;
  std::vector<std::int64_t> indices_;
};

}  // namespace spmap::detail
