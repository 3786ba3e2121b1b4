#pragma once

/// \file
/// The quickest way to read one sample at a time.

#include <atomic>
#include <cstdint>
#include <span>
#include <utility>

#include "spmap/dataset.hpp"
#include "spmap/tensor.hpp"

namespace spmap {
namespace detail {

struct MappedSamples {
  Tensor whole;  ///< Unchecked.
  /// A bit for each sample, which Field::view() sets once the sample has passed its checks.
  std::uint64_t* checked;
};

SPMAP_API MappedSamples map_for_spans(const Field& field, DType dtype, DType index_dtype);

}  // namespace detail

/// Single samples of a sparse field as spans of the file's own memory, at about the cost of
/// indexing CSR arrays. Each sample is verified when it is first asked for. It keeps the data open,
/// is cheap to copy, and is safe to use from any thread and after fork.
template <class Value, class Index = std::int32_t>
class Spans {
 public:
  /// The entries of one sample. They are valid while the Spans, its Field or its Dataset lives.
  struct Sample {
    std::span<const Index> indices;  ///< The place of each entry in the flattened sample.
    std::span<const Value> values;   ///< The value of each entry.
  };

  /// It throws unless `field` is sparse, Field::is_mappable(), and stored with these types.
  explicit Spans(Field field)
      : field_(std::move(field)),
        mapped_(detail::map_for_spans(field_, dtype_of<Value>(), dtype_of<Index>())),
        all_{mapped_.whole.indices.as<Index>(), mapped_.whole.values.as<Value>()},
        samples_(mapped_.whole.samples()) {}

  /// The number of samples.
  std::int64_t size() const noexcept { return samples_; }

  /// The sample `row`, from 0. It throws if that is out of range or damaged.
  Sample operator[](std::int64_t row) const {
    if (is_checked(static_cast<std::uint64_t>(row))) [[likely]] {
      const std::uint64_t first = pointer(row);
      const std::uint64_t end = pointer(row + 1);
      // Another process may have written over the file since the check.
      if (first <= end && end <= all_.values.size()) [[likely]] {
        return {all_.indices.subspan(first, end - first), all_.values.subspan(first, end - first)};
      }
    }
    return check(row);
  }

 private:
  bool is_checked(std::uint64_t row) const noexcept {
    if (row >= static_cast<std::uint64_t>(samples_)) return false;
    const std::atomic_ref word(mapped_.checked[row / 64]);
    return (word.load(std::memory_order_relaxed) >> (row % 64) & 1) != 0;
  }

  std::uint64_t pointer(std::int64_t row) const noexcept {
    const Array& pointers = mapped_.whole.indptr;
    if (pointers.dtype() == DType::int32) {
      return reinterpret_cast<const std::uint32_t*>(pointers.data())[row];
    }
    return reinterpret_cast<const std::uint64_t*>(pointers.data())[row];
  }

  Sample check(std::int64_t row) const {
    const Tensor sample = field_.view(row);
    return {sample.indices.as<Index>(), sample.values.as<Value>()};
  }

  Field field_;
  detail::MappedSamples mapped_;
  Sample all_;
  std::int64_t samples_;
};

}  // namespace spmap
