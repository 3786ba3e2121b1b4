#pragma once

// The steps of a view of a field. A gather runs them in turn on a few samples at a time, while
// those are still in the CPU's cache. Each works on every sample by itself.

#include <cstdint>
#include <memory>
#include <vector>

#include "core/structure.hpp"
#include "spmap/dataset.hpp"
#include "steps/column_map.hpp"

namespace spmap::detail {

/// What the steps of one gather share.
struct StepContext {
  /// False if the samples are next made dense, so that their entries may come in any order.
  bool needs_order = true;
  // No step finds anything in these.
  Array spare_indices;
  Array spare_values;
  Array spare_positions;
};

/// Immutable, and so safe on any thread.
class Step {
 public:
  enum class Reach : std::uint8_t {
    value,    ///< It changes each value, by that value alone.
    values,   ///< It changes values, and may look at the rest of the sample.
    entries,  ///< It may also add or leave out entries.
  };

  virtual ~Step() = default;
  virtual Reach reach() const noexcept = 0;
  /// `samples` has int64 pointers and arrays of its own. Of its shape, only the first size counts.
  /// Sparse samples are canonical before, and after if the context needs that.
  virtual void apply(Tensor& samples, StepContext& context) const = 0;
};

using SharedStep = std::shared_ptr<const Step>;

/// Where the last steps begin that change each value by itself. They give the same in any order of
/// the entries, and before or after a choice of columns.
inline std::size_t start_of_value_steps(std::span<const SharedStep> steps) noexcept {
  std::size_t start = steps.size();
  while (start > 0 && steps[start - 1]->reach() == Step::Reach::value) --start;
  return start;
}

// Each `field` describes the samples before the step. The callers have checked the arguments.

/// For a sparse or dense field. Gaps are zero, or with `negative_gaps`, -1 in a dense field of
/// signed integers.
SharedStep select_columns_step(const FieldSchema& field, SharedColumnMap map, bool negative_gaps);
SharedStep top_k_step(std::int64_t k);

/// `dtype` must have room for every value, though it may round them.
SharedStep cast_step(DType dtype);
/// Category i becomes `codes[i]`, of the type `dtype`. Negative ones stay.
SharedStep recode_step(std::vector<std::int64_t> codes, DType dtype);

// These take sparse float32 or float64 samples.
SharedStep normalize_step(Norm norm, double total);
SharedStep log1p_step();
/// One factor for each column, or one for all.
SharedStep scale_step(const FieldSchema& field, std::vector<double> factors);

/// Replaces `array` with its values at `positions`.
template <class Position>
void take_positions(Array& array, std::span<const Position> positions, Array& spare) {
  spare.reallocate(array.dtype(), positions.size());
  visit_value_size(array.dtype(), [&]<class Value>(Value) {
    const auto* source = data_of<Value>(array);
    auto* target = mutable_data_of<Value>(spare);
    for (const Position position : positions) *target++ = source[position];
  });
  std::swap(array, spare);
}

}  // namespace spmap::detail
