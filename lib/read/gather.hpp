#pragma once

// Reading any samples of one field, from any of its files. Every pointer and index is checked
// against its range, and errors name the file, the field and the sample.

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "core/fail.hpp"
#include "core/structure.hpp"
#include "read/file_reader.hpp"

namespace spmap::detail {

/// A sample of one field, in its file.
struct SampleRef {
  const FieldReader* field;
  std::int64_t row;
};
using SampleRefs = std::span<const SampleRef>;

/// Copies or decodes the samples into `out`, in their field's own layout and type. Returns false
/// instead, before it has taken the memory, if they hold more than `most_values`.
bool gather_samples(SampleRefs samples, const FieldSchema& schema, DType index_dtype,
                    SampleNumbers numbers, Tensor& out, std::int64_t most_values = kInt64Max);

/// So many values, with their indices, leave most of a core's second-level cache free.
inline constexpr std::int64_t kGroupValues = 1 << 14;

/// As gather_samples(), but into `group`, with int64 pointers, about kGroupValues at a time. It
/// calls `take`, which may change `group` but must not gather, for each, and ends if that returns
/// false.
bool gather_in_groups(SampleRefs samples, const FieldSchema& schema, DType index_dtype,
                      SampleNumbers numbers, Tensor& group, const std::function<bool()>& take);

/// The number of values that gather_samples() would return.
std::int64_t count_values(SampleRefs samples, const FieldSchema& schema, SampleNumbers numbers);

/// Fetches the samples' pointers, all together. The result lies in a buffer of this thread, which
/// the next call of this function or of those above overwrites.
std::span<const Extent> find_extents(SampleRefs samples, SampleNumbers numbers);

/// The values in one unit of an extent. For packed records, it is the mean of the file.
double entries_per_unit(const FieldReader& field) noexcept;

/// Checks a plain, mapped sample as a gather would, without copying it, and returns where it lies.
Extent check_mapped_sample(const SampleRef& sample, std::int64_t sample_size);

/// Where a mapped sample lies whose pointers have been verified. Their range is checked again.
inline Extent mapped_extent(const SampleRef& sample) try {
  const FieldReader& field = *sample.field;
  if (field.mapped_pointers == nullptr) return {static_cast<std::uint64_t>(sample.row), 1};
  const std::byte* const pointers = field.mapped_pointers + sample.row * field.pointer_bytes;
  return field.extent_between(pointers, pointers + field.pointer_bytes);
} catch (const Error& error) {
  throw placed(sample.field->place(sample.row), error);
}

/// Room for `size` values in a buffer that a thread keeps between batches, unless it has grown
/// large.
template <class T>
T* room_in(std::vector<T>& buffer, std::size_t size) {
  constexpr std::size_t kMostKept = 1 << 16;
  if (buffer.size() < size || buffer.size() > std::max(size, kMostKept)) {
    buffer = std::vector<T>(size);
  }
  return buffer.data();
}

}  // namespace spmap::detail
