#pragma once

/// \file
/// Samples in memory: the Tensor of one field, and the Batch of several.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "spmap/array.hpp"

namespace spmap {

/// The size of each axis.
using Shape = std::vector<std::int64_t>;

/// A size that is not fixed: a ragged axis, a width that grows, or the free axis of a reshape.
inline constexpr std::int64_t kAnySize = -1;

/// How the arrays of a Tensor hold its samples.
enum class Layout : std::uint8_t {
  csr,     ///< Compressed sparse rows, with one row for each flattened sample.
  coo,     ///< The coordinates of each entry.
  dense,   ///< Every value, in row-major order.
  ragged,  ///< Samples of different lengths, one after the other.
  padded,  ///< Sparse or ragged samples, filled up with 0 to one length.
};

/// Some samples of one field; `shape[0]` counts them. Copies share the arrays' memory.
///
/// | layout | indptr          | indices                      | values                         |
/// |--------|-----------------|------------------------------|--------------------------------|
/// | csr    | shape[0] + 1    | row-major place in a sample  | one per entry                  |
/// | coo    |                 | [entries, rank] coordinates  | one per entry                  |
/// | dense  |                 |                              | all, row-major                 |
/// | ragged | shape[0] + 1    |                              | [indptr.back(), shape[2], ...] |
/// | padded | shape[0] + 1    | [shape[0], pad], if sparse   | [shape[0], pad, ...]           |
///
/// Only TensorFormat::pad gives the padded layout. Its shape is that of `values`. Sample i fills
/// the first indptr[i + 1] - indptr[i] of its places, and the rest are 0.
///
/// indptr and indices are int32 or int64. A ragged tensor has shape[1] == kAnySize.
struct SPMAP_API Tensor {
  Layout layout = Layout::csr;  ///< What the arrays mean.
  Shape shape;                  ///< The size of each axis.
  Array indptr;                 ///< Where each sample begins, and where the last one ends.
  Array indices;                ///< The place of each entry.
  Array values;                 ///< The values.

  /// A sparse tensor. Sample i has the entries `indptr[i]` to `indptr[i + 1]` (exclusive), and
  /// `indices` holds their places in the flattened sample.
  static Tensor csr(Shape shape, Array indptr, Array indices, Array values);
  /// A sparse tensor. `coordinates` has one number for each axis of the first entry, then those of
  /// the second, and so on.
  static Tensor coo(Shape shape, Array coordinates, Array values);
  /// A dense tensor of `values` in row-major order.
  static Tensor dense(Shape shape, Array values);
  /// A ragged tensor. Sample i has the items `offsets[i]` to `offsets[i + 1]` (exclusive) of
  /// `values`, each of `item_shape`.
  static Tensor ragged(Array offsets, Array values, const Shape& item_shape = {});
  /// A ragged uint8 tensor that holds a copy of each string.
  static Tensor strings(std::span<const std::string> strings);

  /// The number of samples.
  std::int64_t samples() const noexcept { return shape.empty() ? 0 : shape.front(); }
  /// The type of the values.
  DType dtype() const noexcept { return values.dtype(); }
  /// One sample of a ragged uint8 tensor, as a string that refers to the tensor's memory.
  std::string_view string_at(std::int64_t sample) const;
};

/// The arrays of a CSR tensor, to pass wherever a Tensor is taken.
struct CsrView {
  Shape shape;    ///< The size of each axis; the first counts the samples.
  Array indptr;   ///< Where each sample begins, and where the last one ends.
  Array indices;  ///< The place of each entry in its flattened sample.
  Array values;   ///< The value of each entry.

  /// A csr tensor that shares these arrays.
  operator Tensor() const { return Tensor::csr(shape, indptr, indices, values); }
};

/// The form in which samples are returned.
struct TensorFormat {
  /// The layout. Default: csr for a sparse field. Dense and ragged fields keep their own.
  std::optional<Layout> layout{};
  /// The type of the values, which are converted as by cast(). Default: the stored type.
  std::optional<DType> dtype{};
  /// For dense output, the order of a sample's axes: {1, 2, 0} puts channels last.
  std::vector<int> axes{};
  /// If not 0, a sparse or ragged field comes padded to this length. A longer sample is an error.
  std::int64_t pad = 0;
};

/// Converts between csr, coo (int64 coordinates) and dense, after checking `tensor`'s structure.
/// Dense to sparse drops zeros. Entries come out sorted, with duplicates summed.
SPMAP_API Tensor to_format(const Tensor& tensor, const TensorFormat& format);

/// Row-major reshape of a csr, coo or dense tensor; one size may be kAnySize. It may regroup the
/// samples: [600, 961] becomes [200, 3, 31, 31]. Keeping shape[0] of a csr tensor copies nothing.
SPMAP_API Tensor reshape(const Tensor& tensor, Shape shape);

/// The same samples of several fields. A Writer takes batches, and a Dataset or Loader returns
/// them.
struct SPMAP_API Batch {
  /// A field's name and its samples.
  using Field = std::pair<std::string, Tensor>;
  /// The fields, in order.
  std::vector<Field> fields;

  /// A batch without fields.
  Batch() = default;
  /// A batch of these fields: `{{"x", images}, {"y", labels}}`.
  Batch(std::initializer_list<Field> named_tensors) : fields(named_tensors) {}

  /// The number of samples; 0 without fields.
  std::int64_t samples() const noexcept { return fields.empty() ? 0 : fields[0].second.samples(); }
  /// The field of this name, or null if there is none.
  const Tensor* find(std::string_view name) const noexcept;
  /// The field of this name. It throws ErrorCode::unknown_field if there is none.
  const Tensor& operator[](std::string_view name) const;
};

}  // namespace spmap
