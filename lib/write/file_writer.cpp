#include "write/file_writer.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// The field that is likely the largest.
std::size_t choose_leading_field(const Schema& schema) {
  const auto likely_size = [](const FieldSchema& field) {
    const bool dense = field.kind == FieldKind::dense;
    return std::tuple(field.kind == FieldKind::sparse, !dense, dense ? unit_size(field) : 0);
  };
  return static_cast<std::size_t>(std::ranges::max_element(schema, {}, likely_size) -
                                  schema.begin());
}

/// For each of the up to three waiting blocks of a field. Together they take a sixteenth of the
/// budget.
std::size_t buffer_bytes_for(const WriteOptions& options) {
  const std::size_t share = options.memory_bytes / 16 / (3 * options.schema.size());
  return std::clamp<std::size_t>(share, 4 << 10, 1 << 20);
}

bool lies_within(std::span<const std::byte> part, std::span<const std::byte> whole) {
  return std::greater_equal()(part.data(), whole.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

Array slice_between(const Array& array, std::int64_t first, std::int64_t end) {
  return array.slice(static_cast<std::size_t>(first), static_cast<std::size_t>(end - first));
}

}  // namespace

/// The blocks of one field. Only one block of a file, the leading one, can stream straight into it.
/// The others wait for the end, in the spill file or in the caller's own arrays.
class FileWriter::FieldWriter {
 public:
  /// With `leads`, this field's largest block is the file's first.
  FieldWriter(const WritePlan& plan, const FieldSchema& schema, BlockWriter& blocks,
              SpillFile& spill, bool leads)
      : plan_(plan),
        blocks_(blocks),
        info_{.schema = schema, .open_width = grows(schema)},
        pointers_(spill, buffer_bytes_for(plan.options)),
        indices_(spill, buffer_bytes_for(plan.options)),
        values_(spill, buffer_bytes_for(plan.options)) {
    const bool sparse = schema.kind == FieldKind::sparse;
    if (sparse) info_.encoding = plan.options.encoding;
    if (sparse && !info_.open_width) index_end_ = unit_size(schema);
    pointers_.append_copy(DType::int64, std::as_bytes(std::span(&last_pointer_, 1)));
    // Indices can lead only if their type is known from the start.
    const bool indices_lead = sparse && !info_.open_width && info_.encoding == Encoding::plain &&
                              size_of(index_dtype()) > size_of(schema.dtype);
    if (leads) leading_ = indices_lead ? &indices_ : &values_;
  }

  void append(const EncodedField& field, std::int64_t first, std::int64_t end) {
    const Tensor& rows = field.rows;
    const std::int64_t first_value = values_before(rows, first);
    const std::int64_t end_value = values_before(rows, end);
    info_.entries += end_value - first_value;
    if (info_.open_width) note_width(rows, first, end);
    if (info_.encoding == Encoding::packed) {
      const Array& offsets = field.record_offsets;
      append_pointers(offsets, first, end);
      note_features(field, first, end);
      const Array records =
          slice_between(field.records, integer_at(offsets, first), integer_at(offsets, end));
      return append_part(values_, records, DType::uint8);
    }
    if (rows.layout != Layout::dense) append_pointers(rows.indptr, first, end);
    if (last_pointer_ > kInt32Max && plan_.options.index_dtype == DType::int32) {
      fail(ErrorCode::invalid_argument, {.field = info_.schema.name},
           "{} entries are too many for int32 pointers", last_pointer_);
    }
    if (rows.layout == Layout::csr) {
      append_part(indices_, slice_between(rows.indices, first_value, end_value), index_dtype());
    }
    append_part(values_, slice_between(rows.values, first_value, end_value), rows.dtype());
  }

  /// Writes the field's blocks; the leading field must be first. A field that grows gets at least
  /// this `width`.
  FieldInfo finish(std::int64_t width) {
    FieldSchema& schema = info_.schema;
    if (info_.open_width) {
      schema.sample_shape[0] = std::max(width, least_width(schema, index_end_));
      index_end_ = unit_size(schema);
    }
    const bool packed = info_.encoding == Encoding::packed;
    const bool has_indices = schema.kind == FieldKind::sparse && !packed;
    if (schema.kind == FieldKind::sparse) info_.index_dtype = index_dtype();
    if (packed) values_.append_copy(DType::uint8, std::array<std::byte, kRecordPaddingBytes>{});

    if (leading_ == &indices_) info_.indices = write_block(indices_, info_.index_dtype);
    info_.values = write_block(values_, packed ? DType::uint8 : schema.dtype);
    if (has_indices && leading_ != &indices_) {
      info_.indices = write_block(indices_, info_.index_dtype);
    }
    if (schema.kind != FieldKind::dense) {
      info_.pointer_dtype = index_dtype_for(last_pointer_);
      if (!packed) info_.pointer_dtype = plan_.options.index_dtype.value_or(info_.pointer_dtype);
      info_.pointers = write_block(pointers_, info_.pointer_dtype);
    }
    return info_;
  }

  RecordFeatures record_features() const { return record_features_; }

 private:
  DType index_dtype() const {
    return plan_.options.index_dtype.value_or(index_dtype_for(index_end_));
  }

  /// Rows are sorted, so the last index of each is its largest.
  void note_width(const Tensor& rows, std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) {
      const std::int64_t row_end = integer_at(rows.indptr, row + 1);
      if (row_end == integer_at(rows.indptr, row)) continue;
      index_end_ = std::max(index_end_, integer_at(rows.indices, row_end - 1) + 1);
    }
  }

  /// A batch may be cut into several shards, and each names only what its own records need.
  void note_features(const EncodedField& field, std::int64_t first, std::int64_t end) {
    const auto features = field.record_features.as<RecordFeatures>();
    record_features_ = std::reduce(features.begin() + first, features.begin() + end,
                                   record_features_, std::bit_or<RecordFeatures>());
  }

  /// Adds the ends of these samples, moved so that they go on from the last pointer.
  void append_pointers(const Array& pointers, std::int64_t first, std::int64_t end) {
    const std::int64_t shift = last_pointer_ - integer_at(pointers, first);
    last_pointer_ = integer_at(pointers, end) + shift;
    std::array<std::int64_t, 512> shifted;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    while (first < end) {
      const auto part =
          std::span(shifted).first(std::min(shifted.size(), static_cast<std::size_t>(end - first)));
      for (std::int64_t& pointer : part) pointer = integer_at(pointers, ++first) + shift;
      pointers_.append_copy(DType::int64, std::as_bytes(part));
    }
  }

  void append_part(DeferredArray& block, const Array& part, DType stored_dtype) {
    if (part.empty()) return;
    const auto contains_part = [&](auto memory) { return lies_within(bytes_of(part), memory); };
    if (std::ranges::any_of(plan_.borrowed_ranges, contains_part)) {
      return block.append_borrowed(part.dtype(), bytes_of(part));
    }
    const Array stored = cast(part, stored_dtype);
    if (&block != leading_) return block.append_copy(stored_dtype, bytes_of(stored));
    block.drain(stored_dtype, [this](std::span<const std::byte> bytes) { blocks_.append(bytes); });
    blocks_.append(bytes_of(stored));
  }

  BlockNumber write_block(DeferredArray& block, DType dtype) {
    block.drain(dtype, [this](std::span<const std::byte> bytes) {
      blocks_.append(bytes);
      ProgressScope::report({"writing", blocks_.size_bytes(), 0});
    });
    return blocks_.end_block();
  }

  const WritePlan& plan_;
  BlockWriter& blocks_;
  FieldInfo info_;
  std::int64_t index_end_ = 0;  // The sample size; while the width grows, the least possible.
  std::int64_t last_pointer_ = 0;
  RecordFeatures record_features_ = 0;
  DeferredArray pointers_;
  DeferredArray indices_;
  DeferredArray values_;
  DeferredArray* leading_ = nullptr;
};

FileWriter::FileWriter(const WritePlan& plan, const File* file)
    : plan_(plan),
      spill_(plan.scratch_target),
      blocks_(file, spill_, plan.options.sync, plan.options.threads),
      leading_field_(choose_leading_field(plan.options.schema)) {
  for (const FieldSchema& field : plan.options.schema) {
    const bool leads = fields_.size() == leading_field_;
    fields_.push_back(std::make_unique<FieldWriter>(plan, field, blocks_, spill_, leads));
  }
}

FileWriter::~FileWriter() = default;

void FileWriter::append(const EncodedBatch& batch, std::int64_t first, std::int64_t end) {
  for (std::size_t i = 0; i < fields_.size(); ++i) fields_[i]->append(batch[i], first, end);
  samples_ += end - first;
}

WrittenFile FileWriter::finish(const Annotations& annotations) {
  Metadata metadata{.samples = samples_,
                    .has_sample_axis = plan_.has_sample_axis,
                    .fields = std::vector<FieldInfo>(fields_.size()),
                    .attributes = annotations.attributes == "{}" ? "" : annotations.attributes};
  for (std::size_t step = 0; step < fields_.size(); ++step) {
    const std::size_t i = (leading_field_ + step) % fields_.size();
    metadata.fields[i] = fields_[i]->finish(annotations.widths.empty() ? 0 : annotations.widths[i]);
    // They may have been set after the first batch.
    metadata.fields[i].schema.hints = plan_.options.schema[i].hints;
    metadata.record_features |= fields_[i]->record_features();
    if (!annotations.names.empty()) blocks_.add_names(annotations.names[i], metadata.fields[i]);
    if (annotations.column_data.empty()) continue;
    blocks_.add_column_data(annotations.column_data[i], metadata.fields[i]);
  }
  const Header header = blocks_.finish(metadata);
  if (plan_.buffer != nullptr) *plan_.buffer = blocks_.take_bytes();
  return {header, std::move(metadata)};
}

}  // namespace spmap::detail
