#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "convert/text/numbers.hpp"
#include "spmap/tensor.hpp"

namespace spmap::detail {

/// The rows of one chunk as they are parsed. A parser writes at a copy of the cursor, so a line
/// that the fast path gives up on leaves nothing behind.
class SparseRows {
 public:
  struct Cursor {
    std::int64_t* index;
    std::byte* value;
  };

  explicit SparseRows(const ValueParser& values) : parser_(values) {}

  void reset(std::size_t max_entries) {
    indices_.reallocate(DType::int64, max_entries + 1);
    first_index_ = indices_.as_mutable<std::int64_t>().data();
    cursor_ = {first_index_, parser_.prepare(values_, max_entries)};
    indptr_.assign(1, 0);
  }

  Cursor cursor() const { return cursor_; }
  void end_row(Cursor end) {
    cursor_ = end;
    indptr_.push_back(end.index - first_index_);
  }

  std::int64_t rows() const { return static_cast<std::int64_t>(indptr_.size()) - 1; }
  std::span<const std::int64_t> indices() const { return {first_index_, cursor_.index}; }

  /// It borrows this object's memory.
  Tensor tensor(std::int64_t width) const {
    const std::size_t count = indices().size();
    return Tensor::csr({rows(), width}, indptr_, indices_.slice(0, count),
                       parser_.finish(values_, count));
  }

 private:
  const ValueParser& parser_;
  std::vector<std::int64_t> indptr_;
  Array indices_;
  Array values_;
  std::int64_t* first_index_ = nullptr;
  Cursor cursor_{};
};

}  // namespace spmap::detail
