#include "write/field_writer.hpp"

#include <algorithm>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

std::size_t buffer_bytes_for(const WriteOptions& options) {
  const std::size_t share = options.memory_bytes / 16 / (3 * options.schema.size());
  return std::clamp<std::size_t>(share, 4 << 10, 1 << 20);
}

bool lies_within(std::span<const std::byte> part, std::span<const std::byte> whole) {
  return std::greater_equal()(part.data(), whole.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

Array slice_between(const Array& array, std::int64_t first, std::int64_t last) {
  return array.slice(static_cast<std::size_t>(first), static_cast<std::size_t>(last - first));
}

}  // namespace

FieldWriter::FieldWriter(const WritePlan& plan, const FieldSchema& schema, BlockWriter& blocks,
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

DType FieldWriter::index_dtype() const {
  return plan_.options.index_dtype.value_or(index_dtype_for(index_end_));
}

void FieldWriter::append(const EncodedField& field, std::int64_t first, std::int64_t last) {
  const Tensor& rows = field.rows;
  const std::int64_t begin = values_before(rows, first);
  const std::int64_t end = values_before(rows, last);
  info_.entries += end - begin;
  if (info_.open_width) note_width(rows, first, last);
  if (info_.encoding == Encoding::packed) {
    const Array& offsets = field.record_offsets;
    append_pointers(offsets, first, last);
    const Array records =
        slice_between(field.records, integer_at(offsets, first), integer_at(offsets, last));
    return append_part(values_, records, DType::uint8);
  }
  if (rows.layout != Layout::dense) append_pointers(rows.indptr, first, last);
  if (last_pointer_ > kInt32Max && plan_.options.index_dtype == DType::int32) {
    fail(ErrorCode::invalid_argument, "{}: field {}: {} entries are too many for int32 pointers",
         plan_.name, in_quotes(info_.schema.name), last_pointer_);
  }
  if (rows.layout == Layout::csr) {
    append_part(indices_, slice_between(rows.indices, begin, end), index_dtype());
  }
  append_part(values_, slice_between(rows.values, begin, end), rows.dtype());
}

void FieldWriter::note_width(const Tensor& rows, std::int64_t first, std::int64_t last) {
  for (std::int64_t row = first; row < last; ++row) {
    const std::int64_t end = integer_at(rows.indptr, row + 1);
    if (end == integer_at(rows.indptr, row)) continue;
    index_end_ = std::max(index_end_, integer_at(rows.indices, end - 1) + 1);
  }
}

void FieldWriter::append_pointers(const Array& pointers, std::int64_t first, std::int64_t last) {
  const std::int64_t shift = last_pointer_ - integer_at(pointers, first);
  last_pointer_ = integer_at(pointers, last) + shift;
  std::array<std::int64_t, 512> shifted;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  while (first < last) {
    const auto part =
        std::span(shifted).first(std::min(shifted.size(), static_cast<std::size_t>(last - first)));
    for (std::int64_t& pointer : part) pointer = integer_at(pointers, ++first) + shift;
    pointers_.append_copy(DType::int64, std::as_bytes(part));
  }
}

void FieldWriter::append_part(DeferredArray& block, const Array& part, DType stored_dtype) {
  if (part.empty()) return;
  const auto contains_part = [&](auto memory) { return lies_within(bytes_of(part), memory); };
  if (std::ranges::any_of(plan_.lasting, contains_part)) {
    return block.append_borrowed(part.dtype(), bytes_of(part));
  }
  const Array stored = cast(part, stored_dtype);
  if (&block != leading_) return block.append_copy(stored_dtype, bytes_of(stored));
  block.drain(stored_dtype, [this](std::span<const std::byte> bytes) { blocks_.append(bytes); });
  blocks_.append(bytes_of(stored));
}

BlockNumber FieldWriter::write_block(DeferredArray& block, DType dtype) {
  block.drain(dtype, [this](std::span<const std::byte> bytes) {
    blocks_.append(bytes);
    ProgressScope::report({"writing", blocks_.size_bytes(), 0});
  });
  return blocks_.end_block();
}

FieldInfo FieldWriter::finish(std::int64_t least_width) {
  FieldSchema& schema = info_.schema;
  if (info_.open_width) {
    const std::int64_t inner_size = product(inner_sizes(schema.sample_shape));
    const std::int64_t needed_width = index_end_ == 0 ? 0 : (index_end_ - 1) / inner_size + 1;
    schema.sample_shape[0] = std::max(least_width, needed_width);
    index_end_ = unit_size(schema);
  }
  const bool packed = info_.encoding == Encoding::packed;
  const bool has_indices = schema.kind == FieldKind::sparse && !packed;
  if (schema.kind == FieldKind::sparse) info_.index_dtype = index_dtype();
  if (packed) values_.append_copy(DType::uint8, std::array<std::byte, kRecordPaddingBytes>{});

  if (leading_ == &indices_) info_.indices = write_block(indices_, info_.index_dtype);
  info_.values = write_block(values_, packed ? DType::uint8 : schema.dtype);
  if (has_indices && leading_ != &indices_)
    info_.indices = write_block(indices_, info_.index_dtype);
  if (schema.kind != FieldKind::dense) {
    info_.pointer_dtype = index_dtype_for(last_pointer_);
    if (!packed) info_.pointer_dtype = plan_.options.index_dtype.value_or(info_.pointer_dtype);
    info_.pointers = write_block(pointers_, info_.pointer_dtype);
  }
  return info_;
}

}  // namespace spmap::detail
