#include "core/layouts.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

template <class Index>
bool rows_ascend(const Tensor& tensor) {
  const auto* indices = data_of<Index>(tensor.indices);
  const std::int64_t sample_size = product(inner_sizes(tensor.shape));
  // Count the descents in one loop that vectorises; all of them must be where a row begins.
  constexpr std::int64_t kStretchEntries = 1 << 14;
  for (std::int64_t row = 0; row < tensor.samples();) {
    const std::int64_t first = integer_at(tensor.indptr, row);
    std::int64_t last = first;
    std::uint64_t between_rows = 0;
    while (row < tensor.samples() && last - first < kStretchEntries) {
      const std::int64_t begin = std::exchange(last, integer_at(tensor.indptr, ++row));
      if (begin == last) continue;
      if (indices[begin] < 0 || indices[last - 1] >= sample_size) return false;
      between_rows += begin > first && indices[begin] <= indices[begin - 1] ? 1 : 0;
    }
    std::make_unsigned_t<Index> descents = 0;
    if (static_cast<std::uint64_t>(last - first) > std::numeric_limits<Index>::max()) return false;
    for (std::int64_t i = first + 1; i < last; ++i)
      descents += indices[i] <= indices[i - 1] ? 1 : 0;
    if (descents != between_rows) return false;
  }
  return true;
}

Shape coordinates_of(std::int64_t index, ShapeSpan sample_shape) {
  Shape coordinates(sample_shape.size());
  for (std::size_t axis = sample_shape.size(); axis-- > 0; index /= sample_shape[axis]) {
    coordinates[axis] = index % sample_shape[axis];
  }
  return coordinates;
}

/// Rewrites the rows of one tensor in order.
class RowSorter {
 public:
  RowSorter(const Tensor& tensor, Duplicates duplicates, SampleNumbers numbers)
      : tensor_(tensor),
        sample_size_(product(inner_sizes(tensor.shape))),
        duplicates_(duplicates),
        numbers_(numbers) {}

  template <class Value>
  Tensor run() {
    const std::size_t capacity = tensor_.values.size();
    Tensor out = Tensor::csr(tensor_.shape, Array::allocate(DType::int64, tensor_.indptr.size()),
                             Array::allocate(tensor_.indices.dtype(), capacity),
                             Array::allocate(tensor_.dtype(), capacity));
    auto* pointers = mutable_data_of<std::int64_t>(out.indptr);
    auto* values = mutable_data_of<Value>(out.values);
    const auto* source = data_of<Value>(tensor_.values);
    std::int64_t count = pointers[0] = 0;
    for (std::int64_t row = 0; row < tensor_.samples(); ++row) {
      sort_row(row);
      std::int64_t previous = -1;
      for (const auto& [index, position] : order_) {
        if (std::exchange(previous, index) != index) {
          values[count++] = source[position];
        } else if (duplicates_ == Duplicates::error ||
                   !add_value(values[count - 1], source[position])) {
          refuse_duplicate(row, index);
        }
      }
      store_indices(out.indices, pointers[row]);
      pointers[row + 1] = count;
    }
    out.indices = out.indices.slice(0, static_cast<std::size_t>(count));
    out.values = out.values.slice(0, static_cast<std::size_t>(count));
    return out;
  }

 private:
  void sort_row(std::int64_t row) {
    order_.clear();
    const std::int64_t end = integer_at(tensor_.indptr, row + 1);
    for (std::int64_t position = integer_at(tensor_.indptr, row); position < end; ++position) {
      const std::int64_t index = integer_at(tensor_.indices, position);
      if (index < 0 || index >= sample_size_) {
        fail(ErrorCode::invalid_argument, "sample {}: index {} is out of range for the shape {}",
             numbers_(row), index, shape_text(inner_sizes(tensor_.shape)));
      }
      order_.emplace_back(index, position);
    }
    if (!std::ranges::is_sorted(order_)) std::sort(order_.begin(), order_.end());
  }

  void store_indices(Array& indices, std::int64_t first) const {
    visit_index_dtype(indices.dtype(), [&]<class Index>(Index) {
      Index* out = mutable_data_of<Index>(indices) + first;
      std::int64_t previous = -1;
      for (const auto& [index, position] : order_) {
        if (std::exchange(previous, index) != index) *out++ = static_cast<Index>(index);
      }
    });
  }

  [[noreturn]] void refuse_duplicate(std::int64_t row, std::int64_t index) const {
    Shape coordinates = coordinates_of(index, inner_sizes(tensor_.shape));
    const std::string text =
        coordinates.size() < 2 ? std::to_string(index) : shape_text(coordinates);
    if (duplicates_ == Duplicates::error) {
      if (coordinates.empty()) coordinates = {index};
      fail(ErrorCode::invalid_argument, {.sample = numbers_(row), .duplicate = coordinates},
           "index {} has a duplicate entry", text);
    }
    fail(ErrorCode::invalid_argument, {.sample = numbers_(row)},
         "the sum of the duplicates at index {} does not fit {}", text, name_of(tensor_.dtype()));
  }

  const Tensor& tensor_;
  std::int64_t sample_size_;
  Duplicates duplicates_;
  SampleNumbers numbers_;
  std::vector<std::pair<std::int64_t, std::int64_t>> order_;  // Index, then place in the input.
};

}  // namespace

bool is_canonical(const Tensor& tensor) {
  return visit_index_dtype(tensor.indices.dtype(),
                           [&]<class Index>(Index) { return rows_ascend<Index>(tensor); });
}

void make_canonical(Tensor& tensor, Duplicates duplicates, SampleNumbers numbers) {
  if (!is_index_dtype(tensor.indices.dtype())) tensor.indices = Array::allocate(DType::int32, 0);
  if (is_canonical(tensor)) return;
  RowSorter sorter(tensor, duplicates, numbers);
  tensor = visit_dtype(tensor.dtype(), [&]<class Value>(Value) { return sorter.run<Value>(); });
}

}  // namespace spmap::detail
