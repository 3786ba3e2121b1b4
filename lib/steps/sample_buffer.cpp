#include "steps/sample_buffer.hpp"

#include <algorithm>

#include "core/layouts.hpp"
#include "core/schema.hpp"

namespace spmap::detail {
namespace {

void resize_keeping(Array& array, DType dtype, std::int64_t size, std::int64_t kept) {
  if (kept == 0) return array.reallocate(dtype, static_cast<std::size_t>(size));
  Array resized = Array::allocate(dtype, static_cast<std::size_t>(size));
  std::copy_n(array.data(), static_cast<std::size_t>(kept) * size_of(dtype),
              resized.mutable_data());
  array = std::move(resized);
}

}  // namespace

SampleBuffer::SampleBuffer(const FieldSchema& field, DType index_dtype, std::int64_t samples,
                           Tensor& out)
    : field_(field),
      index_dtype_(index_dtype),
      samples_(samples),
      values_per_unit_(values_per_unit(field)),
      out_(out) {
  pointers_.reserve(static_cast<std::size_t>(samples) + 1);
  if (field.kind == FieldKind::dense) reserve(product(Shape{samples, values_per_unit_}));
}

void SampleBuffer::reserve(std::int64_t values) {
  if (values <= room_) return;
  room_ = values;
  resize_keeping(out_.values, field_.dtype, room_, this->values());
  if (field_.kind != FieldKind::sparse) return;
  resize_keeping(out_.indices, index_dtype_, room_, this->values());
}

void SampleBuffer::append(const Tensor& samples, std::int64_t first, std::int64_t end) {
  const auto units_before = [&](std::int64_t sample) {
    return field_.kind == FieldKind::dense ? sample : integer_at(samples.indptr, sample);
  };
  const std::int64_t source = units_before(first) * values_per_unit_;
  const std::int64_t count = units_before(end) * values_per_unit_ - source;
  const std::int64_t target = values();
  if (target + count > room_) {
    // The samples that are still to come are taken to be a little larger than those so far. A few
    // are a poor guide to many, so the room grows by a bounded factor.
    const auto so_far = static_cast<double>(std::ssize(pointers_) - 1 + end - first);
    const double to_come = (static_cast<double>(samples_) - so_far) / std::max(so_far, 1.0);
    const double more = std::min(1.25 * to_come, 64.0) * static_cast<double>(target + count);
    reserve(target + count + static_cast<std::int64_t>(more));
  }
  const auto value_bytes = static_cast<std::int64_t>(size_of(field_.dtype));
  std::copy_n(samples.values.data() + source * value_bytes, count * value_bytes,
              out_.values.mutable_data() + target * value_bytes);
  if (field_.kind == FieldKind::sparse) {
    visit_index_dtype(samples.indices.dtype(), [&]<class From>(From) {
      visit_index_dtype(index_dtype_, [&]<class To>(To) {
        std::copy_n(data_of<From>(samples.indices) + source, count,
                    mutable_data_of<To>(out_.indices) + target);
      });
    });
  }
  const std::int64_t shift = pointers_.back() - units_before(first);
  while (first < end) pointers_.push_back(shift + units_before(++first));
}

void SampleBuffer::finish() {
  reserve(0);
  const DType final_dtype = pointers_.back() > kInt32Max ? DType::int64 : index_dtype_;
  finish_tensor(pointers_, field_, index_dtype_, final_dtype, out_);
  if (field_.kind == FieldKind::sparse) out_.indices = cast(out_.indices, final_dtype);
}

}  // namespace spmap::detail
