#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "convert/format.hpp"

namespace spmap::detail {

/// Turns the entries of a matrix that come row by row into batches, which spares the writer its
/// sort.
class RowCollector {
 public:
  RowCollector(ImportSink& sink, std::int64_t width, DType dtype);

  /// False if a row goes back, lies out of proportion far ahead, or outgrows a batch; the entries
  /// must then be given in another way.
  bool add(std::span<const std::int64_t> coordinates, const Array& values);
  /// Adds the last row, and empty ones up to `rows`.
  void finish(std::int64_t rows);

 private:
  void hold(std::span<const std::int64_t> coordinates, const Array& values);
  void release_held_row();
  void add_whole_rows(std::span<const std::int64_t> coordinates, const Array& values);
  void add_empty_rows_before(std::int64_t row);
  void extend(std::int64_t rows, Array indptr, Array indices, Array values);

  ImportSink& sink_;
  std::int64_t width_;
  DType dtype_;
  std::int64_t entries_ = 0;
  /// The first row that the sink has not had. Its entries so far are held, since the next chunk
  /// may have more.
  std::int64_t next_row_ = 0;
  std::vector<std::int64_t> held_indices_;
  std::vector<std::byte> held_values_;
  std::vector<std::int64_t> indptr_;
  std::vector<std::int64_t> indices_;
};

}  // namespace spmap::detail
