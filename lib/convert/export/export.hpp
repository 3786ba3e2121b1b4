#pragma once

// The exporters, and what they share: how they read a dataset, and how they tell what is left out.

#include <cstdint>
#include <string>
#include <vector>

#include "convert/format.hpp"
#include "io/file.hpp"
#include "spmap/scan.hpp"

namespace spmap::detail {

void export_matrix_market(const ExportJob& job);
void export_libsvm(const ExportJob& job);
void export_tns(const ExportJob& job);
void export_npz(const ExportJob& job);

/// As many as the job's memory allows.
int export_threads(const ExportJob& job);
/// parallel_scan() of these fields, in this order, on those threads.
void scan_fields(const ExportJob& job, const std::vector<std::string>& names,
                 const ChunkWorker& work);

/// The job's tensor as sparse rows, whether it is stored sparse or dense.
class ExportSource {
 public:
  explicit ExportSource(const ExportJob& job);

  const Field& field() const noexcept { return field_; }
  /// All axes of the tensor.
  const Shape& shape() const noexcept { return shape_; }
  /// The positions in one sample.
  std::int64_t width() const noexcept { return width_; }
  /// For a dense field this reads it.
  std::int64_t count_entries() const;

  /// Scans the tensor and then the `others`. In `work`, rows_of() gives the tensor.
  void scan(const std::vector<Field>& others, const ChunkWorker& work) const;
  /// The tensor of a chunk, as csr with flattened samples.
  Tensor rows_of(const Batch& chunk) const;

  /// Writes the coordinates of an entry, one for each axis of shape().
  void spread(std::int64_t sample, std::int64_t index, std::int64_t* coordinates) const;

 private:
  const ExportJob& job_;
  Field field_;
  Shape shape_;
  std::int64_t width_ = 1;
};

/// What a target holds beside the tensor's entries.
struct Exported {
  std::vector<Field> fields{};
  /// The exporter has itself named those of their names and column data that it leaves out.
  bool notes_annotations = false;
};

/// Says that the target lacks something of a field, such as its "column names".
void note_lacking(const ExportJob& job, std::string_view what, std::string_view field);
/// Names every other field, list of names, column data and attribute in the summary.
void note_not_exported(const ExportJob& job, const Exported& exported = {});
/// For a target that holds only matrices: says how samples with several axes come back.
void note_flattening(const ExportJob& job, const ExportSource& source);

}  // namespace spmap::detail
