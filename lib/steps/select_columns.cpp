// Choosing, reordering and repeating the columns of samples. Aligning parts by name does the same.

#include <algorithm>
#include <numeric>

#include "core/schema.hpp"
#include "steps/kernels.hpp"
#include "steps/step.hpp"

namespace spmap::detail {
namespace {

class SelectDenseColumns final : public Step {
 public:
  SelectDenseColumns(const FieldSchema& field, const ColumnMap& map, bool negative_gaps)
      : columns_(static_cast<std::size_t>(map.new_width()), kNoColumn),
        column_size_(product(inner_sizes(field.sample_shape))),
        sample_size_(unit_size(field)),
        gap_byte_(negative_gaps ? ~std::byte{} : std::byte{}) {
    map.for_each([this](std::size_t column, std::size_t old_column) {
      columns_[column] = static_cast<std::int64_t>(old_column);
    });
  }

  Reach reach() const noexcept override { return Reach::entries; }

  void apply(Tensor& samples, StepContext& context) const override {
    context.spare_values.reallocate(
        samples.dtype(), static_cast<std::size_t>(product(
                             Shape{samples.samples(), std::ssize(columns_), column_size_})));
    visit_value_size(samples.dtype(), [&]<class Value>(Value) {
      Value gap{};
      gap.bytes.fill(gap_byte_);
      auto* out = mutable_data_of<Value>(context.spare_values);
      for (std::int64_t row = 0; row < samples.samples(); ++row) {
        const Value* sample = data_of<Value>(samples.values) + row * sample_size_;
        for (const std::int64_t column : columns_) {
          for (std::int64_t i = 0; i < column_size_; ++i) {
            *out++ = column == kNoColumn ? gap : sample[column * column_size_ + i];
          }
        }
      }
    });
    std::swap(samples.values, context.spare_values);
  }

 private:
  std::vector<std::int64_t> columns_;
  std::int64_t column_size_;
  std::int64_t sample_size_;
  std::byte gap_byte_;
};

/// Puts the entries of one sample after another in the order of their indices, which are distinct.
class EntrySorter {
 public:
  explicit EntrySorter(std::size_t width) : width_(width) {}

  /// Returns their number, which is less only if a crafted file has repeated an index. Both arrays
  /// need kKeepSlack.
  std::size_t sort(std::int32_t* indices, std::int32_t* positions, std::size_t count) {
    // A pass over all columns takes less than sorting, unless the sample is very sparse.
    if (width_ <= 128 * count) return sort_by_slots(indices, positions, count);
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
  std::size_t sort_by_slots(std::int32_t* indices, std::int32_t* positions, std::size_t count) {
    slots_.resize(width_, -1);
    std::int32_t* const slots = slots_.data();
    for (std::size_t i = 0; i < count; ++i) slots[indices[i]] = positions[i];
    // NOLINTNEXTLINE(readability-suspicious-call-argument): a slot's position is an entry's index.
    count = keep_not_negative(slots_, positions, indices);
    for (std::size_t i = 0; i < count; ++i) slots[indices[i]] = -1;
    return count;
  }

  std::size_t width_;
  std::vector<std::int32_t> slots_;  // The position of the entry in each column, or -1.
  std::vector<std::int64_t> pairs_;
};

/// It first finds the new index and the old position of each entry that stays, and then moves the
/// values. So only that short loop depends on their type.
class SelectSparseColumns final : public Step {
 public:
  SelectSparseColumns(const FieldSchema& field, SharedColumnMap map)
      : column_size_(product(inner_sizes(field.sample_shape))), map_(std::move(map)) {}

  Reach reach() const noexcept override { return Reach::entries; }

  void apply(Tensor& samples, StepContext& context) const override {
    const std::size_t room = samples.values.size() + kKeepSlack +
                             static_cast<std::size_t>(map_->repeats() * samples.samples());
    if (column_size_ != 1 || map_->table().empty() || std::ssize(map_->table()) > kInt32Max ||
        room > 1 << 26) {
      return select_any(samples, context);
    }
    samples.indices = cast(samples.indices, DType::int32);
    select_through_table(samples, room, context);
  }

 private:
  /// Lists the positions of the entries that stay, and after them one that is past all.
  void list_staying(std::span<const std::int32_t> indices, std::int32_t* positions) const {
    std::size_t count = indices.size();
    if (map_->stays().empty()) {
      std::iota(positions, positions + count, 0);
    } else {
      count = find_flagged(indices, map_->stays().data(), positions);
    }
    positions[count] = kInt32Max;
  }

  void select_through_table(Tensor& samples, std::size_t room, StepContext& context) const {
    const std::span<std::int32_t> old_indices = samples.indices.as_mutable<std::int32_t>();
    const std::int32_t* const table = map_->table().data();
    const auto repeats = static_cast<std::size_t>(map_->repeats());
    const bool sorts = !map_->keeps_order() && context.needs_order;
    if (map_->stays().empty() && repeats == 0 && !sorts) {
      for (std::int32_t& index : old_indices) index = table[index];
      return;
    }
    context.spare_indices.reallocate(DType::int32, room);
    // The positions that stay are listed in the second half, and move to the first row by row.
    context.spare_positions.reallocate(DType::int32, 2 * room);
    auto* const pointers = mutable_data_of<std::int64_t>(samples.indptr);
    auto* const indices = mutable_data_of<std::int32_t>(context.spare_indices);
    auto* const positions = mutable_data_of<std::int32_t>(context.spare_positions);
    std::int32_t* next = positions + room;
    list_staying(old_indices, next);
    EntrySorter sorter(static_cast<std::size_t>(map_->new_width()));
    std::size_t kept = 0;
    for (std::int64_t row = 0; row < samples.samples(); ++row) {
      const std::size_t first = kept;
      for (const std::int64_t end = pointers[row + 1]; *next < end; ++next) {
        indices[kept] = table[old_indices[static_cast<std::size_t>(*next)]];
        positions[kept++] = *next;
      }
      // The bound matters only if a crafted file has repeated an index.
      for (std::size_t i = first, most = kept + repeats; i < kept && kept < most; ++i) {
        const std::int32_t copy = map_->next_copy(indices[i]);
        if (copy == kNoColumn) continue;
        indices[kept] = copy;
        positions[kept++] = positions[i];
      }
      if (sorts) kept = first + sorter.sort(indices + first, positions + first, kept - first);
      pointers[row + 1] = static_cast<std::int64_t>(kept);
    }
    context.spare_indices.reallocate(DType::int32, kept);
    std::swap(samples.indices, context.spare_indices);
    take_positions(samples.values, std::span<const std::int32_t>(positions, kept),
                   context.spare_values);
  }

  void select_any(Tensor& samples, StepContext& context) const {
    auto* const pointers = mutable_data_of<std::int64_t>(samples.indptr);
    std::vector<std::pair<std::int64_t, std::int64_t>> kept;  // Index and position.
    for (std::int64_t row = 0, entry = 0; row < samples.samples(); ++row) {
      const std::int64_t first = std::ssize(kept);
      for (; entry < pointers[row + 1]; ++entry) {
        const std::int64_t index = integer_at(samples.indices, entry);
        for (std::int32_t target = map_->first_copy(index / column_size_); target != kNoColumn;
             target = map_->next_copy(target)) {
          kept.emplace_back(target * column_size_ + index % column_size_, entry);
        }
      }
      if (!map_->keeps_order()) std::sort(kept.begin() + first, kept.end());
      pointers[row + 1] = std::ssize(kept);
    }
    samples.indices.reallocate(DType::int64, kept.size());
    context.spare_positions.reallocate(DType::int64, kept.size());
    auto* indices = mutable_data_of<std::int64_t>(samples.indices);
    auto* positions = mutable_data_of<std::int64_t>(context.spare_positions);
    for (const auto& entry : kept) std::tie(*indices++, *positions++) = entry;
    take_positions(samples.values, context.spare_positions.as<std::int64_t>(),
                   context.spare_values);
  }

  std::int64_t column_size_;
  SharedColumnMap map_;
};

}  // namespace

SharedStep select_columns_step(const FieldSchema& field, SharedColumnMap map, bool negative_gaps) {
  if (field.kind == FieldKind::sparse)
    return std::make_shared<SelectSparseColumns>(field, std::move(map));
  return std::make_shared<SelectDenseColumns>(field, *map, negative_gaps);
}

}  // namespace spmap::detail
