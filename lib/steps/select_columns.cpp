// Choosing, reordering and repeating the columns of samples. Aligning parts by name does the same.

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "core/schema.hpp"
#include "steps/step.hpp"

namespace spmap::detail {
namespace {

class SelectDenseColumns final : public Step {
 public:
  SelectDenseColumns(const FieldSchema& field, std::vector<std::int64_t> columns)
      : columns_(std::move(columns)),
        column_size_(product(inner_sizes(field.sample_shape))),
        sample_size_(unit_size(field)) {}

  Reach reach() const noexcept override { return Reach::entries; }

  void apply(Tensor& samples, StepBuffers& spare) const override {
    spare.values.reallocate(samples.dtype(),
                            static_cast<std::size_t>(product(
                                Shape{samples.samples(), std::ssize(columns_), column_size_})));
    visit_value_size(samples.dtype(), [&]<class Value>(Value) {
      auto* out = mutable_data_of<Value>(spare.values);
      for (std::int64_t row = 0; row < samples.samples(); ++row) {
        const Value* sample = data_of<Value>(samples.values) + row * sample_size_;
        for (const std::int64_t column : columns_) {
          for (std::int64_t i = 0; i < column_size_; ++i) {
            *out++ = column == kNoColumn ? Value{} : sample[column * column_size_ + i];
          }
        }
      }
    });
    std::swap(samples.values, spare.values);
  }

 private:
  std::vector<std::int64_t> columns_;
  std::int64_t column_size_;
  std::int64_t sample_size_;
};

/// Puts the entries of one sample after another in the order of their indices, which are distinct.
class EntrySorter {
 public:
  explicit EntrySorter(std::int64_t width) : words_(static_cast<std::size_t>(width + 63) / 64) {}

  /// Returns their number, which is less only if a crafted file has repeated an index.
  std::size_t sort(std::int32_t* indices, std::int32_t* positions, std::size_t count) {
    // A pass over a bit for each column takes less than sorting, unless the sample is very sparse.
    if (words_ <= 8 * count) return sort_by_bits(indices, positions, count);
    pairs_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      pairs_[i] = std::int64_t{indices[i]} << 32 | positions[i];
    }
    std::ranges::sort(pairs_);
    for (std::size_t i = 0; i < count; ++i) {
      indices[i] = static_cast<std::int32_t>(pairs_[i] >> 32);
      positions[i] = static_cast<std::int32_t>(pairs_[i]);
    }
    return count;
  }

 private:
  std::size_t sort_by_bits(std::int32_t* indices, std::int32_t* positions, std::size_t count) {
    if (bits_.empty()) {
      bits_.resize(words_);
      position_at_ = Array::allocate(DType::int32, words_ * 64);
    }
    std::uint64_t* const bits = bits_.data();
    auto* const position_at = mutable_data_of<std::int32_t>(position_at_);
    for (std::size_t i = 0; i < count; ++i) {
      const auto index = static_cast<std::uint32_t>(indices[i]);
      bits[index / 64] |= std::uint64_t{1} << index % 64;
      position_at[index] = positions[i];
    }
    std::size_t sorted = 0;
    for (std::size_t word = 0; word < words_; ++word) {
      for (std::uint64_t rest = std::exchange(bits[word], 0); rest != 0; rest &= rest - 1) {
        const std::size_t index = word * 64 + static_cast<std::size_t>(std::countr_zero(rest));
        indices[sorted] = static_cast<std::int32_t>(index);
        positions[sorted++] = position_at[index];
      }
    }
    return sorted;
  }

  std::size_t words_;
  std::vector<std::uint64_t> bits_;
  Array position_at_;
  std::vector<std::int64_t> pairs_;
};

/// It first finds the new index and the old position of each entry that stays, and then moves the
/// values. So only that short loop depends on their type.
class SelectSparseColumns final : public Step {
 public:
  SelectSparseColumns(const FieldSchema& field, const std::vector<std::int64_t>& columns)
      : column_size_(product(inner_sizes(field.sample_shape))), next_copy_(columns.size(), kNone) {
    // Hashed features may have far too many columns for a table.
    constexpr std::int64_t kSmallTable = 1 << 22;
    if (width_of(field) <= std::max(kSmallTable, 16 * std::ssize(columns))) {
      table_.assign(static_cast<std::size_t>(width_of(field)), kNone);
    }
    std::int64_t later_column = kInt64Max;
    for (auto target = static_cast<std::int32_t>(columns.size()); target-- > 0;) {
      const std::int64_t column = columns[static_cast<std::size_t>(target)];
      if (column == kNoColumn) continue;
      std::int32_t& first = table_.empty() ? hashed_.try_emplace(column, kNone).first->second
                                           : table_[static_cast<std::size_t>(column)];
      has_repeats_ = has_repeats_ || first != kNone;
      next_copy_[static_cast<std::size_t>(target)] = std::exchange(first, target);
      keeps_order_ = keeps_order_ && column < later_column;
      later_column = column;
    }
  }

  Reach reach() const noexcept override { return Reach::entries; }

  void apply(Tensor& samples, StepBuffers& spare) const override {
    const bool is_simple = column_size_ == 1 && !has_repeats_ && !table_.empty() &&
                           samples.indices.dtype() == DType::int32 &&
                           std::ssize(samples.values) <= kInt32Max;
    if (is_simple) {
      select_through_table(samples, spare);
    } else {
      select_any(samples, spare);
    }
  }

 private:
  static constexpr std::int32_t kNone = -1;

  void select_through_table(Tensor& samples, StepBuffers& spare) const {
    spare.indices.reallocate(DType::int32, samples.values.size());
    spare.positions.reallocate(DType::int32, samples.values.size());
    const auto* const old_indices = data_of<std::int32_t>(samples.indices);
    const std::int32_t* const table = table_.data();
    auto* const pointers = mutable_data_of<std::int64_t>(samples.indptr);
    auto* const indices = mutable_data_of<std::int32_t>(spare.indices);
    auto* const positions = mutable_data_of<std::int32_t>(spare.positions);
    EntrySorter sorter(std::ssize(next_copy_));
    std::size_t kept = 0;
    for (std::int64_t row = 0, entry = 0; row < samples.samples(); ++row) {
      const std::size_t first = kept;
      // Without a branch, which the CPU could not predict.
#pragma GCC unroll 4
      for (const std::int64_t end = pointers[row + 1]; entry < end; ++entry) {
        const std::int32_t index = table[old_indices[entry]];
        indices[kept] = index;
        positions[kept] = static_cast<std::int32_t>(entry);
        kept += index != kNone ? 1 : 0;
      }
      if (!keeps_order_)
        kept = first + sorter.sort(indices + first, positions + first, kept - first);
      pointers[row + 1] = static_cast<std::int64_t>(kept);
    }
    spare.indices.reallocate(DType::int32, kept);
    std::swap(samples.indices, spare.indices);
    take_positions(samples.values, std::span<const std::int32_t>(positions, kept), spare.values);
  }

  void select_any(Tensor& samples, StepBuffers& spare) const {
    auto* const pointers = mutable_data_of<std::int64_t>(samples.indptr);
    std::vector<std::pair<std::int64_t, std::int64_t>> kept;  // Index and position.
    for (std::int64_t row = 0, entry = 0; row < samples.samples(); ++row) {
      const std::int64_t first = std::ssize(kept);
      for (; entry < pointers[row + 1]; ++entry) {
        const std::int64_t index = integer_at(samples.indices, entry);
        for (std::int32_t target = first_copy_of(index / column_size_); target != kNone;
             target = next_copy_[static_cast<std::size_t>(target)]) {
          kept.emplace_back(target * column_size_ + index % column_size_, entry);
        }
      }
      if (!keeps_order_) std::sort(kept.begin() + first, kept.end());
      pointers[row + 1] = std::ssize(kept);
    }
    samples.indices.reallocate(DType::int64, kept.size());
    spare.positions.reallocate(DType::int64, kept.size());
    auto* indices = mutable_data_of<std::int64_t>(samples.indices);
    auto* positions = mutable_data_of<std::int64_t>(spare.positions);
    for (const auto& entry : kept) std::tie(*indices++, *positions++) = entry;
    take_positions(samples.values, spare.positions.as<std::int64_t>(), spare.values);
  }

  std::int32_t first_copy_of(std::int64_t column) const {
    if (!table_.empty()) return table_[static_cast<std::size_t>(column)];
    const auto found = hashed_.find(column);
    return found == hashed_.end() ? kNone : found->second;
  }

  std::int64_t column_size_;
  // The first new column that each old one becomes. Only one of the two is in use.
  std::vector<std::int32_t> table_;
  std::unordered_map<std::int64_t, std::int32_t> hashed_;
  /// For each new column, the next that is a copy of the same old one.
  std::vector<std::int32_t> next_copy_;
  bool has_repeats_ = false;
  bool keeps_order_ = true;
};

}  // namespace

SharedStep select_columns_step(const FieldSchema& field, std::vector<std::int64_t> columns) {
  if (field.kind == FieldKind::sparse) return std::make_shared<SelectSparseColumns>(field, columns);
  return std::make_shared<SelectDenseColumns>(field, std::move(columns));
}

}  // namespace spmap::detail
