// Reads a dataset for the exporters, and writes their notes for the summary.

#include "convert/export/export.hpp"

#include <algorithm>
#include <atomic>
#include <span>

#include "core/fail.hpp"
#include "core/threads.hpp"

namespace spmap::detail {

int export_threads(const ExportJob& job) {
  // About what a thread's two chunks take, together with their text.
  constexpr std::size_t kThreadBytes = std::size_t{16} << 20;
  return static_cast<int>(std::clamp<std::size_t>(job.options.memory_bytes / kThreadBytes, 1,
                                                  thread_count(job.options.threads)));
}

void scan_fields(const ExportJob& job, const std::vector<std::string>& names,
                 const ChunkWorker& work) {
  parallel_scan(job.data.select(names), work,
                {.threads = export_threads(job), .activity = "writing"});
}

ExportSource::ExportSource(const ExportJob& job)
    : job_(job),
      field_(job.data[job.tensor.empty() ? kTensorField : job.tensor]),
      shape_(field_.shape()) {
  if (field_.kind() == FieldKind::ragged) {
    fail(ErrorCode::wrong_type, {.file = job.file.name()},
         "cannot hold the ragged field {} as its tensor; choose another with --matrix",
         in_quotes(field_.name()));
  }
  const std::size_t sample_axes = field_.schema().sample_shape.size();
  for (const std::int64_t size : std::span(shape_).last(sample_axes)) width_ *= size;
}

std::int64_t ExportSource::count_entries() const {
  if (field_.kind() == FieldKind::sparse) return field_.nnz();
  std::atomic<std::int64_t> entries = 0;
  scan({}, [&](std::int64_t /*first_sample*/, const Batch& chunk) {
    entries += std::ssize(rows_of(chunk).values);
    return nullptr;
  });
  return entries;
}

void ExportSource::scan(const std::vector<Field>& others, const ChunkWorker& work) const {
  std::vector<std::string> names{field_.name()};
  for (const Field& field : others) names.push_back(field.name());
  scan_fields(job_, names, work);
}

Tensor ExportSource::rows_of(const Batch& chunk) const {
  const Tensor& tensor = chunk.fields.front().second;
  if (tensor.layout != Layout::dense) return tensor;
  return to_format(Tensor::dense({tensor.samples(), width_}, tensor.values),
                   {.layout = Layout::csr});
}

void ExportSource::spread(std::int64_t sample, std::int64_t index,
                          std::int64_t* coordinates) const {
  for (std::size_t axis = shape_.size() - 1; axis > 1; --axis) {
    coordinates[axis] = index % shape_[axis];
    index /= shape_[axis];
  }
  coordinates[0] = sample;
  if (shape_.size() > 1) {
    coordinates[1] = index;
  } else {
    coordinates[0] += index;  // One sample, or one position in each: one of the two is 0.
  }
}

void note_lacking(const ExportJob& job, std::string_view what, std::string_view field) {
  add_phrase(job.summary.left_out, fmt::format("the {} of {}", what, in_quotes(field)));
}

void note_not_exported(const ExportJob& job, const Exported& exported) {
  std::vector<std::string>& left_out = job.summary.left_out;
  for (const Field& field : job.data.fields()) {
    const std::string name = in_quotes(field.name());
    const bool is_tensor = field.name() == job.tensor;
    const auto is_field = [&](const Field& other) { return other.name() == field.name(); };
    if (!is_tensor && std::ranges::none_of(exported.fields, is_field)) {
      left_out.push_back("the field " + name);
      continue;
    }
    if (exported.notes_annotations) continue;
    if (!field.column_names().empty()) note_lacking(job, "column names", field.name());
    if (!field.column_data().fields().empty()) note_lacking(job, "column data", field.name());
    if (!field.category_names().empty()) note_lacking(job, "category names", field.name());
  }
  const std::string& attributes = job.data.attributes();
  if (attributes.find('"') != std::string::npos) left_out.emplace_back("the attributes");
}

void note_flattening(const ExportJob& job, const ExportSource& source) {
  const Shape& shape = source.shape();
  if (shape.size() <= 2) return;
  std::string sizes = std::to_string(shape[1]);
  for (std::size_t axis = 2; axis < shape.size(); ++axis) sizes += fmt::format(",{}", shape[axis]);
  job.summary.assumed.push_back(fmt::format(
      "each sample is flattened to {} columns; --shape {} restores it", source.width(), sizes));
}

}  // namespace spmap::detail
