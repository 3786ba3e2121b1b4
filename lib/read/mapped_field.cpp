#include "read/mapped_field.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "read/staging.hpp"

namespace spmap::detail {
namespace {

Array map_block(const BlockReader& block, DType dtype, const std::shared_ptr<const void>& owner) {
  const std::size_t size = block.size_bytes() / size_of(dtype);
  if (!block.source().is_writable()) return Array::borrow(dtype, block.data(), size, owner);
  return Array::borrow_writable(dtype, const_cast<std::byte*>(block.data()), size, owner);
}

void check_index_range(const FieldReader& field, const std::byte* stored, std::uint64_t count,
                       std::int64_t sample_size) {
  visit_index_dtype(field.info->index_dtype, [&]<class Index>(Index) {
    Index lowest = 0;
    Index highest = -1;
    for (const Index index : std::span(reinterpret_cast<const Index*>(stored), count)) {
      lowest = std::min(lowest, index);
      highest = std::max(highest, index);
    }
    if (lowest >= 0 && highest < sample_size) return;
    fail(ErrorCode::corrupt, "index {} is out of range for a sample of size {}",
         lowest < 0 ? lowest : highest, sample_size);
  });
}

}  // namespace

Tensor map_whole_field(const FieldReader& field, const FieldSchema& schema, std::int64_t samples,
                       const std::shared_ptr<const void>& owner) {
  Tensor tensor = Tensor::dense(with_sample_axis(samples, schema.sample_shape),
                                map_block(*field.values, schema.dtype, owner));
  if (field.pointers != nullptr) {
    tensor.layout = Layout::ragged;
    tensor.indptr = map_block(*field.pointers, field.info->pointer_dtype, owner);
  }
  if (field.indices != nullptr) {
    tensor.layout = Layout::csr;
    tensor.indices = map_block(*field.indices, field.info->index_dtype, owner);
  }
  return tensor;
}

Tensor map_sample_range(const FieldReader& field, const FieldSchema& schema, std::int64_t first,
                        std::int64_t last, const std::shared_ptr<const void>& owner) {
  Tensor tensor = map_whole_field(field, schema, last - first, owner);
  std::vector<std::int64_t> pointers = {0};
  std::uint64_t start = 0;
  std::uint64_t units = 0;
  Staging unused;
  for (std::int64_t row = first; row < last; ++row) {
    try {
      const auto [begin, size] = field.extent_of(row, unused);
      field.values->read(begin * field.unit_bytes, size * field.unit_bytes, unused);
      if (field.indices != nullptr) {
        check_index_range(
            field, field.indices->read(begin * field.index_bytes, size * field.index_bytes, unused),
            size, unit_size(schema));
      }
      if (row == first) start = begin;
      units += size;
      if (field.pointers != nullptr) pointers.push_back(static_cast<std::int64_t>(units));
    } catch (const Error& error) {
      fail_within(fmt::format("{}: sample {}", field.place(), row), error);
    }
  }
  const std::uint64_t per_unit = field.unit_bytes / size_of(schema.dtype);
  tensor.values = tensor.values.slice(start * per_unit, units * per_unit);
  if (field.indices != nullptr) tensor.indices = tensor.indices.slice(start, units);
  if (field.pointers != nullptr) {
    const bool narrow = field.form == Form::int32_indices && pointers.back() <= kInt32Max;
    tensor.indptr = cast(std::move(pointers), narrow ? DType::int32 : DType::int64);
  }
  return tensor;
}

}  // namespace spmap::detail
