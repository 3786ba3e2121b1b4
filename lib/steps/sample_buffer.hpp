#pragma once

// Collecting the samples that come out of the steps, whose size is known only then.

#include <cstdint>
#include <vector>

#include "core/structure.hpp"
#include "spmap/schema.hpp"

namespace spmap::detail {

/// Builds a tensor in the field's own layout.
class SampleBuffer {
 public:
  /// It reuses the memory of `out`, which has no meaning until finish(). `field` and `out` must
  /// outlive it.
  SampleBuffer(const FieldSchema& field, DType index_dtype, std::int64_t samples, Tensor& out);

  std::int64_t values() const noexcept { return pointers_.back() * values_per_unit_; }
  /// Makes room for this many values in all.
  void reserve(std::int64_t values);
  /// Adds samples `first` to `end` of a tensor with the field's layout and value type.
  void append(const Tensor& samples, std::int64_t first, std::int64_t end);
  void finish();

 private:
  const FieldSchema& field_;
  DType index_dtype_;
  std::int64_t samples_;
  std::int64_t values_per_unit_;
  Tensor& out_;
  std::int64_t room_ = -1;
  std::vector<std::int64_t> pointers_{0};  // In entries, items, or for a dense field, samples.
};

}  // namespace spmap::detail
