#include <algorithm>
#include <optional>

#include "convert/export/exporters.hpp"
#include "convert/export/number_text.hpp"
#include "convert/export/text_export.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

/// The field of this name, if each of its samples is one real number, or a list of them.
std::optional<Field> real_field(const ExportJob& job, std::string_view name) {
  if (name == job.tensor || !job.data.contains(name)) return std::nullopt;
  const Field field = job.data[name];
  const FieldSchema& schema = field.schema();
  const bool is_scalar = schema.kind == FieldKind::dense &&
                         std::ranges::all_of(schema.sample_shape, [](auto n) { return n == 1; });
  const bool is_list = schema.kind == FieldKind::ragged && schema.sample_shape.size() == 1 &&
                       schema.content == Content::numbers;
  if (is_complex(schema.dtype) || !(is_scalar || is_list)) return std::nullopt;
  return field;
}

/// Writes the labels of a part, whose tensor is dense or ragged.
class LabelText {
 public:
  explicit LabelText(const Tensor& labels) : values_(labels.values) {
    if (labels.layout == Layout::ragged) offsets_ = cast(labels.indptr, DType::int64);
  }

  void append(std::int64_t row, TextBuffer& text) const {
    const std::int64_t first = offsets_.empty() ? row : offsets_.as<std::int64_t>()[row];
    const std::int64_t last = offsets_.empty() ? row + 1 : offsets_.as<std::int64_t>()[row + 1];
    for (std::int64_t label = first; label < last; ++label) {
      char* out = text.room_for(kMaxValueChars + 1);
      if (label > first) *out++ = ',';
      text.end_at(values_.write(out, label));
    }
  }

 private:
  ValueText values_;
  Array offsets_;
};

struct LibsvmLines {
  bool has_labels;
  bool has_queries;
  int index_base;

  void operator()(const ExportPart& part, TextBuffer& text) const {
    const Tensor& rows = part.tensors[0];
    const auto indptr = rows.indptr.as<std::int64_t>();
    const auto indices = rows.indices.as<std::int64_t>();
    const ValueText values(rows.values);
    const auto labels = has_labels ? std::optional(LabelText(part.tensors[1])) : std::nullopt;
    const auto queries = has_queries ? std::optional(LabelText(part.tensors.back())) : std::nullopt;
    for (std::int64_t row = 0; row < rows.samples(); ++row) {
      const std::size_t line_start = text.text().size();
      labels ? labels->append(row, text) : text.append("0");
      if (queries) {
        text.append(" qid:");
        queries->append(row, text);
      }
      for (std::int64_t entry = indptr[row]; entry < indptr[row + 1]; ++entry) {
        char* out = text.room_for(kMaxIndexChars + kMaxValueChars + 2);
        *out++ = ' ';
        out = write_index(out, indices[entry] + index_base);
        *out++ = ':';
        text.end_at(values.write(out, entry));
      }
      // An empty line would be no sample.
      text.append(text.text().size() == line_start ? " \n" : "\n");
    }
  }
};

}  // namespace

void export_libsvm(const ExportJob& job) {
  const ExportSource source(job);
  const std::optional<Field> labels = real_field(job, kLabelField);
  std::optional<Field> queries = real_field(job, kQueryField);
  if (queries && (queries->kind() != FieldKind::dense || is_float(queries->dtype()))) {
    queries.reset();
  }
  Exported exported;
  if (labels) exported.fields.push_back(*labels);
  if (queries) exported.fields.push_back(*queries);
  if (!labels) job.summary.assumed.emplace_back("every label is 0, since LIBSVM needs one");
  note_flattening(job, source);

  // Not the base that the data came with: from 1 is the only one that a reader never mistakes.
  const LibsvmLines lines{labels.has_value(), queries.has_value(),
                          job.options.index_base.value_or(1)};
  export_text(job, source, exported.fields, "", lines);
  note_not_exported(job, exported);
}

}  // namespace spmap::detail
