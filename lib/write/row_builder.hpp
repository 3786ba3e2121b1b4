#pragma once

// One sparse row from entries in any order. Duplicates are summed as they come, so the memory
// depends on the distinct indices alone.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/layouts.hpp"

namespace spmap::detail {

class RowBuilder {
 public:
  /// `shape` is that of a batch of one sample, and `row` its number in errors.
  RowBuilder(Shape shape, DType dtype, Duplicates duplicates, std::int64_t row)
      : shape_(std::move(shape)), dtype_(dtype), duplicates_(duplicates), row_(row) {}

  void add(const Array& indices, const Array& values) {
    constexpr std::size_t kLeastStep = 1 << 14;
    hold(indices, values);
    if (indices_.size() < 2 * distinct_ + kLeastStep) return;
    const Tensor row = finish();
    if (row.values.data() == values_.data()) return;  // It was in order already.
    indices_.clear();
    values_.clear();
    hold(row.indices, row.values);
  }

  /// Canonical csr, which may borrow this object's memory.
  Tensor finish() {
    Tensor row = Tensor::csr(shape_, std::vector<std::int64_t>{0, std::ssize(indices_)}, indices_,
                             Array::borrow(dtype_, values_.data(), indices_.size()));
    make_canonical(row, duplicates_, {row_});
    distinct_ = row.values.size();
    summed_ += static_cast<std::int64_t>(indices_.size() - distinct_);
    return row;
  }

  std::int64_t duplicates_summed() const noexcept { return summed_; }

 private:
  void hold(const Array& indices, const Array& values) {
    const Array wide = cast(indices, DType::int64);
    const auto numbers = wide.as<std::int64_t>();
    indices_.insert(indices_.end(), numbers.begin(), numbers.end());
    values_.insert(values_.end(), values.data(), values.data() + values.size_bytes());
  }

  Shape shape_;
  DType dtype_;
  Duplicates duplicates_;
  std::int64_t row_;
  std::vector<std::int64_t> indices_;
  std::vector<std::byte> values_;
  std::size_t distinct_ = 0;
  std::int64_t summed_ = 0;
};

}  // namespace spmap::detail
