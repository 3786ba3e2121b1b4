#pragma once

// How exporters read a dataset.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

/// Some consecutive samples of the fields that were asked for, in that order.
struct ExportPart {
  std::int64_t first_sample = 0;
  std::vector<Tensor> tensors;
};

/// The job's tensor as sparse rows, whether it is stored sparse or dense.
class ExportSource {
 public:
  explicit ExportSource(const ExportJob& job);

  const Field& field() const noexcept { return field_; }
  /// All axes. A tensor of rank 1 is one row or one column, so an entry's sample number plus its
  /// index is its coordinate.
  const Shape& shape() const noexcept { return shape_; }
  /// The positions in one sample.
  std::int64_t width() const noexcept { return width_; }
  /// For a dense field this reads it.
  std::int64_t count_entries() const;

  /// Passes on the tensor, as csr with int64 pointers and indices, and then the `others`.
  void for_each_part(const std::vector<Field>& others,
                     const std::function<void(ExportPart)>& visit) const;

  /// Writes the coordinates of an entry, one for each axis.
  void spread(std::int64_t sample, std::int64_t index, std::int64_t* coordinates) const;

 private:
  const ExportJob& job_;
  Field field_;
  Shape shape_;
  std::int64_t width_ = 1;
};

/// Passes on the samples of `fields` in verified parts of bounded size, and reports progress.
void for_each_stored_part(const ExportJob& job, const std::vector<Field>& fields,
                          const std::function<void(ExportPart)>& visit);

/// What a target holds beside the tensor's entries.
struct Exported {
  std::vector<Field> fields{};
  bool column_names = false;
  bool label_names = false;
};

/// Names every other field, list of names and attribute in the summary.
void note_not_exported(const ExportJob& job, const Exported& exported = {});
/// For a target that holds only matrices: says how samples with several axes come back.
void note_flattening(const ExportJob& job, const ExportSource& source);

}  // namespace spmap::detail
