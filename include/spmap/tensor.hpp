#pragma once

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

using Shape = std::vector<std::int64_t>;

/// A size that is not fixed: a ragged axis, a width that grows, or the free axis of a reshape.
inline constexpr std::int64_t kAnySize = -1;

enum class Layout : std::uint8_t { csr, coo, dense, ragged, padded };

/// Some samples of one field. `shape[0]` counts them.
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
  Layout layout = Layout::csr;
  Shape shape;
  Array indptr;
  Array indices;
  Array values;

  static Tensor csr(Shape shape, Array indptr, Array indices, Array values);
  static Tensor coo(Shape shape, Array coordinates, Array values);
  static Tensor dense(Shape shape, Array values);
  /// Sample i is items offsets[i] to offsets[i + 1] of `values`, each of `item_shape`.
  static Tensor ragged(Array offsets, Array values, const Shape& item_shape = {});
  /// A ragged uint8 tensor that holds a copy of each string.
  static Tensor strings(std::span<const std::string> strings);

  std::int64_t samples() const noexcept { return shape.empty() ? 0 : shape.front(); }
  DType dtype() const noexcept { return values.dtype(); }
  /// One sample of a ragged uint8 tensor.
  std::string_view string_at(std::int64_t sample) const;
};

/// The arrays of a CSR tensor, to pass wherever a Tensor is taken.
struct CsrView {
  Shape shape;
  Array indptr;
  Array indices;
  Array values;

  operator Tensor() const { return Tensor::csr(shape, indptr, indices, values); }
};

/// The form in which samples are returned.
struct TensorFormat {
  /// Default: csr for a sparse field. Dense and ragged fields keep their own layout.
  std::optional<Layout> layout{};
  /// Default: the stored type. See cast() for the rule.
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

/// The same samples of several fields. Importers yield batches, the writer takes them, and readers
/// return them.
struct SPMAP_API Batch {
  using Field = std::pair<std::string, Tensor>;
  std::vector<Field> fields;

  Batch() = default;
  Batch(std::initializer_list<Field> named_tensors) : fields(named_tensors) {}

  std::int64_t samples() const noexcept { return fields.empty() ? 0 : fields[0].second.samples(); }
  /// Null if there is no such field.
  const Tensor* find(std::string_view name) const noexcept;
  const Tensor& operator[](std::string_view name) const;
};

}  // namespace spmap
