#pragma once

// A field of two axes as a matrix that is streamed: the two ways to pass over it, and the loop over
// the entries of a chunk. Statistics and products add only their arithmetic.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>

#include "core/structure.hpp"
#include "spmap/error.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {

/// Consecutive samples of a matrix, of which only the columns `first_column` to `end_column` count.
struct MatrixChunk {
  std::int64_t first_sample;
  Tensor tensor;  ///< csr or dense.
  std::int64_t first_column = 0;
  std::int64_t end_column = tensor.shape[1];
};

using ChunkWork = std::function<void(const MatrixChunk& chunk)>;

/// A sum over all samples, with some numbers for each column. They start as zeros.
struct ColumnSums {
  DType dtype;  ///< float64, complex128 or uint64.
  std::int64_t numbers_per_column;
  /// Adds the samples in order. It must touch only the numbers of the chunk's columns.
  std::function<void(const MatrixChunk& chunk, Array& sums)> add;
};

struct PassOptions {
  std::string_view activity;
  /// The chunks' values are converted to this type, which must be wide enough.
  DType dtype;
  int threads;
  /// How often each entry is used. More work for each entry makes the tasks shorter.
  std::int64_t uses_per_entry = 1;
  /// Whether more passes are likely, so that the pages should stay mapped if they fit in memory.
  bool repeats = false;
};

class Matrix {
 public:
  /// An error unless the field is sparse or dense, and has two axes. `need` begins its cause:
  /// "a product needs".
  Matrix(const Field& field, std::string_view need);

  std::int64_t samples() const noexcept { return shape_[0]; }
  std::int64_t columns() const noexcept { return shape_[1]; }
  const ErrorPlace& place() const noexcept { return place_; }

  /// Fails with the cause, before the system would end the process, unless the memory that is
  /// available holds `rows` rows of `row_bytes`.
  void require_memory(std::int64_t rows, double row_bytes) const;

  /// Calls `work` for all samples, on several threads at once and in any order.
  void for_each_chunk(const ChunkWork& work, const PassOptions& options) const;
  /// The order of the additions depends on the data alone, and never on the threads.
  Array sum_columns(const ColumnSums& sums, const PassOptions& options) const;

 private:
  /// Equal runs of samples, each of which one thread scans.
  struct Stripes {
    std::int64_t count;
    std::int64_t most_under_way;  ///< Begun, and not yet finished.
    /// Called on the stripe's thread. It returns what to do with each of its chunks.
    std::function<ChunkWork(std::int64_t stripe)> begin;
    /// Called in order, on the caller's thread. It may be empty.
    std::function<void(std::int64_t stripe)> finish;
  };

  ScanOptions scan_options(const PassOptions& options) const;
  /// It does not depend on the threads, the encoding or the shards. It may be 0.
  std::int64_t count_stripes(const PassOptions& options, double least_bytes) const;
  void scan_stripes(const Stripes& stripes, const PassOptions& options) const;
  Array zeros(const ColumnSums& sums) const;
  Array sum_in_order(const ColumnSums& sums, const PassOptions& options) const;

  Dataset data_;
  Shape shape_;
  ErrorPlace place_;
};

/// As cast(), but as NumPy converts a result: integers wrap around, and floats overflow to
/// infinity.
Array converted(const Array& values, DType dtype);

/// The indices of a dense sample.
struct CountingIndices {
  std::int64_t first;

  std::int64_t operator[](std::int64_t entry) const noexcept { return first + entry; }
};

/// Calls `visit(row, indices, values, count)` for each sample of the chunk, with `row` from 0.
template <class Value, class Visit>
void for_each_row(const MatrixChunk& chunk, const Visit& visit) {
  const Tensor& tensor = chunk.tensor;
  const std::int64_t rows = tensor.shape[0];
  const std::int64_t width = tensor.shape[1];
  const std::int64_t columns = chunk.end_column - chunk.first_column;
  const auto* const values = data_of<Value>(tensor.values);
  if (tensor.layout == Layout::dense) {
    for (std::int64_t row = 0; row < rows; ++row) {
      visit(row, CountingIndices{chunk.first_column}, values + row * width + chunk.first_column,
            columns);
    }
    return;
  }
  visit_index_dtype(tensor.indices.dtype(), [&]<class Index>(Index) {
    const auto* const indices = data_of<Index>(tensor.indices);
    const Index* next = indices;
    for (std::int64_t row = 0; row < rows; ++row) {
      const Index* first = next;
      const Index* end = next = indices + integer_at(tensor.indptr, row + 1);
      if (columns != width) [[unlikely]] {
        first = std::lower_bound(first, end, chunk.first_column);
        end = std::lower_bound(first, end, chunk.end_column);
      }
      visit(row, first, values + (first - indices), end - first);
    }
  });
}

/// Calls `visit(indices, values, count)` for all entries in order, in as few calls as it can.
template <class Value, class Visit>
void for_each_run(const MatrixChunk& chunk, const Visit& visit) {
  const Tensor& tensor = chunk.tensor;
  if (tensor.layout == Layout::dense || chunk.end_column - chunk.first_column != tensor.shape[1]) {
    return for_each_row<Value>(chunk, [&](auto /*row*/, auto... run) { visit(run...); });
  }
  visit_index_dtype(tensor.indices.dtype(), [&]<class Index>(Index) {
    visit(data_of<Index>(tensor.indices), data_of<Value>(tensor.values), std::ssize(tensor.values));
  });
}

}  // namespace spmap::detail
