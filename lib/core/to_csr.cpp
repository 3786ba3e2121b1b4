// From any sparse or dense tensor to canonical csr, the form that is stored: entries are grouped by
// row, sorted within it and checked against the shape, and duplicates are summed or refused.

#include "core/layouts.hpp"
#include "core/radix_sort.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/fail.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"

namespace spmap::detail {
namespace {

template <class Value>
bool is_nonzero(Value value) {
  if constexpr (kIsHalf<Value>) {
    return (value.bits & 0x7FFFU) != 0;
  } else {
    return as_number(value) != decltype(as_number(value)){};
  }
}

/// Appends the non-zeros of one dense sample, and returns their number.
template <class Value, class Index>
std::int64_t collect_nonzeros(const Value* sample, std::int64_t size, Index* indices,
                              Value* values) {
  // Most stretches hold no value at all, and the others are taken without a branch.
  constexpr std::int64_t kStretch = 32 / sizeof(Value);
  constexpr std::array<std::byte, 32> kZeros{};
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < size; first += kStretch) {
    const std::int64_t end = std::min(size, first + kStretch);
    const auto* bytes = reinterpret_cast<const std::byte*>(sample + first);
    if (end - first == kStretch && std::memcmp(bytes, kZeros.data(), 32) == 0) continue;
    for (std::int64_t i = first; i < end; ++i) {
      indices[count] = static_cast<Index>(i);
      values[count] = sample[i];
      count += is_nonzero(sample[i]) ? 1 : 0;
    }
  }
  return count;
}

template <class Value>
Tensor csr_from_dense(const Tensor& dense) {
  const auto* source = data_of<Value>(dense.values);
  const std::int64_t sample_size = product(inner_sizes(dense.shape));
  const auto entries = static_cast<std::size_t>(
      std::count_if(source, source + dense.values.size(), [](Value v) { return is_nonzero(v); }));
  Tensor out = Tensor::csr(
      dense.shape, Array::allocate(DType::int64, static_cast<std::size_t>(dense.samples()) + 1),
      Array::allocate(index_dtype_for(sample_size), entries + 1),
      Array::allocate(dense.dtype(), entries + 1));
  auto* pointers = mutable_data_of<std::int64_t>(out.indptr);
  pointers[0] = 0;
  visit_index_dtype(out.indices.dtype(), [&]<class Index>(Index) {
    for (std::int64_t row = 0; row < dense.samples(); ++row) {
      const std::int64_t start = pointers[row];
      pointers[row + 1] = start + collect_nonzeros(source + row * sample_size, sample_size,
                                                   mutable_data_of<Index>(out.indices) + start,
                                                   mutable_data_of<Value>(out.values) + start);
    }
  });
  out.indices.reallocate(out.indices.dtype(), entries);
  out.values.reallocate(out.dtype(), entries);
  return out;
}

Tensor csr_from_coo(const Tensor& coo, SampleNumbers numbers) {
  const auto entries = static_cast<std::int64_t>(coo.values.size());
  const auto row_of = [&coo, rank = std::ssize(coo.shape)](std::int64_t entry) {
    return integer_at(coo.indices, entry * rank);
  };
  Tensor out =
      Tensor::csr(coo.shape, {}, flatten_coordinates(coo.indices, coo.shape, numbers), coo.values);
  out.indptr.reallocate(DType::int64, static_cast<std::size_t>(coo.samples()) + 1);
  const auto pointers = out.indptr.as_mutable<std::int64_t>();
  std::ranges::fill(pointers, 0);
  bool in_row_order = true;
  for (std::int64_t entry = 0; entry < entries; ++entry) {
    ++pointers.data()[row_of(entry) + 1];
    in_row_order = in_row_order && (entry == 0 || row_of(entry - 1) <= row_of(entry));
  }
  std::partial_sum(pointers.begin(), pointers.end(), pointers.begin());
  if (in_row_order) return out;

  const Array flat = std::exchange(out.indices, Array::allocate(DType::int64, coo.values.size()));
  out.values = Array::allocate(coo.dtype(), coo.values.size());
  std::vector<std::int64_t> next(pointers.begin(), pointers.end());
  auto* indices = mutable_data_of<std::int64_t>(out.indices);
  visit_value_size(coo.dtype(), [&]<class Value>(Value) {
    auto* values = mutable_data_of<Value>(out.values);
    for (std::int64_t entry = 0; entry < entries; ++entry) {
      const std::int64_t place = next[static_cast<std::size_t>(row_of(entry))]++;
      indices[place] = data_of<std::int64_t>(flat)[entry];
      values[place] = data_of<Value>(coo.values)[entry];
    }
  });
  return out;
}

template <class Index>
[[noreturn]] void refuse_coordinates(const Index* entry, ShapeSpan shape, SampleNumbers numbers) {
  std::string text;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    text += fmt::format("{}{}", axis == 0 ? "" : ", ", entry[axis]);
  }
  ErrorPlace place;
  if (entry[0] >= 0 && (shape[0] == kAnySize || entry[0] < shape[0]))
    place.sample = numbers(entry[0]);
  fail(ErrorCode::invalid_argument, place, "index [{}] is out of range for the shape {}", text,
       shape_text(shape));
}

template <class Index>
bool rows_ascend(const Tensor& tensor) {
  const auto* indices = data_of<Index>(tensor.indices);
  const std::int64_t sample_size = product(inner_sizes(tensor.shape));
  // Count the descents in one loop that vectorises; all of them must be where a row begins.
  constexpr std::int64_t kStretchEntries = 1 << 14;
  for (std::int64_t row = 0; row < tensor.samples();) {
    const std::int64_t first = integer_at(tensor.indptr, row);
    std::int64_t end = first;
    std::uint64_t between_rows = 0;
    while (row < tensor.samples() && end - first < kStretchEntries) {
      const std::int64_t begin = std::exchange(end, integer_at(tensor.indptr, ++row));
      if (begin == end) continue;
      if (indices[begin] < 0 || indices[end - 1] >= sample_size) return false;
      between_rows += begin > first && indices[begin] <= indices[begin - 1] ? 1 : 0;
    }
    std::make_unsigned_t<Index> descents = 0;
    if (static_cast<std::uint64_t>(end - first) > std::numeric_limits<Index>::max()) return false;
    for (std::int64_t i = first + 1; i < end; ++i) descents += indices[i] <= indices[i - 1] ? 1 : 0;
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
    std::uint64_t all_bits = 0;
    const std::int64_t end = integer_at(tensor_.indptr, row + 1);
    for (std::int64_t position = integer_at(tensor_.indptr, row); position < end; ++position) {
      const std::int64_t index = integer_at(tensor_.indices, position);
      if (index < 0 || index >= sample_size_) {
        fail(ErrorCode::invalid_argument, {.sample = numbers_(row)},
             "index {} is out of range for the shape {}", index,
             shape_text(inner_sizes(tensor_.shape)));
      }
      order_.emplace_back(index, position);
      all_bits |= static_cast<std::uint64_t>(index);
    }
    if (std::ranges::is_sorted(order_)) return;
    const auto bits = static_cast<unsigned>(std::bit_width(all_bits));
    if (order_.size() < 2 * std::size_t{bits}) return std::sort(order_.begin(), order_.end());
    scratch_.resize(order_.size());
    const auto index_of = [](const auto& entry) { return static_cast<std::uint64_t>(entry.first); };
    if (radix_sort(std::span(order_), scratch_.data(), bits, index_of)) order_.swap(scratch_);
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
  std::vector<std::pair<std::int64_t, std::int64_t>> scratch_;
};

}  // namespace

Array flatten_coordinates(const Array& coordinates, ShapeSpan shape, SampleNumbers numbers) {
  const std::size_t rank = shape.size();
  std::array<std::uint64_t, 8> bounds{};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    std::int64_t bound = shape[axis];
    if (bound == kAnySize) bound = axis == 0 ? kInt64Max : kInt64Max / product(shape.subspan(2));
    bounds.at(axis) = static_cast<std::uint64_t>(bound);
  }
  Array flat = Array::allocate(DType::int64, coordinates.size() / rank);
  visit_index_dtype(coordinates.dtype(), [&]<class Index>(Index) {
    const auto flatten = [&, bounds](auto axes) {
      const auto* entry = data_of<Index>(coordinates);
      for (std::int64_t& out : flat.as_mutable<std::int64_t>()) {
        bool inside = static_cast<std::uint64_t>(entry[0]) < bounds[0];
        std::uint64_t place = 0;
        for (std::size_t axis = 1; axis < axes; ++axis) {
          const auto coordinate = static_cast<std::uint64_t>(entry[axis]);
          inside = inside && coordinate < bounds[axis];
          place = place * bounds[axis] + coordinate;
        }
        if (!inside) refuse_coordinates(entry, shape, numbers);
        out = static_cast<std::int64_t>(place);
        entry += axes;
      }
    };
    // A matrix gets a loop of its own, which the compiler unrolls.
    rank == 2 ? flatten(std::integral_constant<std::size_t, 2>()) : flatten(rank);
  });
  return flat;
}

Tensor as_one_sample(const Tensor& coo) {
  return Tensor::csr({1, coo.shape[0]}, std::vector<std::int64_t>{0, std::ssize(coo.values)},
                     coo.indices, coo.values);
}

Tensor to_csr(const Tensor& tensor, SampleNumbers numbers) {
  if (tensor.layout == Layout::csr) return tensor;
  if (tensor.layout == Layout::coo) return csr_from_coo(tensor, numbers);
  if (tensor.layout == Layout::ragged) {
    fail(ErrorCode::wrong_type, "a ragged tensor has no fixed shape, so it cannot be converted");
  }
  return visit_dtype(tensor.dtype(),
                     [&]<class Value>(Value) { return csr_from_dense<Value>(tensor); });
}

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
