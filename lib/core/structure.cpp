// Shapes, Tensor and Batch, and the checks and cuts that work on any layout.

#include "core/structure.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/values.hpp"
#include "spmap/schema.hpp"
#include "spmap/tensor.hpp"

namespace spmap {
namespace detail {
namespace {

// A whole tensor may have more than 2^63 positions, though a sample may not.
using WideCount = __uint128_t;

std::optional<WideCount> wide_product(ShapeSpan shape) {
  WideCount result = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(result, static_cast<WideCount>(size), &result))
      return {};
  }
  return result;
}

void require_index_type(const Array& array, std::string_view role) {
  if (is_index_dtype(array.dtype()) || array.empty()) return;
  fail(ErrorCode::wrong_type, "the {} are {}; expected int32 or int64", role,
       name_of(array.dtype()));
}

void check_pointers(const Tensor& tensor, std::size_t end, SampleNumbers numbers) {
  const std::int64_t samples = tensor.samples();
  require_index_type(tensor.indptr, "row pointers");
  if (tensor.indptr.size() != static_cast<std::size_t>(samples) + 1) {
    fail(ErrorCode::invalid_argument, "there are {} row pointers for {} samples; expected one more",
         tensor.indptr.size(), samples);
  }
  visit_index_dtype(tensor.indptr.dtype(), [&]<class Pointer>(Pointer) {
    const auto pointers = tensor.indptr.as<Pointer>();
    if (pointers.front() != 0) {
      fail(ErrorCode::invalid_argument, "the row pointers start at {}; expected 0",
           pointers.front());
    }
    if (const auto down = std::ranges::is_sorted_until(pointers); down != pointers.end()) {
      fail(ErrorCode::invalid_argument, {.sample = numbers(down - pointers.begin() - 1)},
           "the row pointers go down, from {} to {}", down[-1], down[0]);
    }
    if (static_cast<std::size_t>(pointers.back()) != end) {
      fail(ErrorCode::invalid_argument, "the row pointers end at {}, but there are {} entries",
           pointers.back(), end);
    }
  });
}

void check_indices_size(const Tensor& tensor, std::size_t per_value) {
  require_index_type(tensor.indices, "indices");
  if (tensor.indices.size() == tensor.values.size() * per_value) return;
  fail(ErrorCode::invalid_argument, "there are {} indices for {} values; expected {}",
       tensor.indices.size(), tensor.values.size(), tensor.values.size() * per_value);
}

std::int64_t item_size(const Tensor& ragged) { return product(ShapeSpan(ragged.shape).subspan(2)); }

void check_ragged(const Tensor& tensor, SampleNumbers numbers) {
  if (tensor.shape.size() < 2 || tensor.shape[1] != kAnySize) {
    fail(ErrorCode::invalid_argument, "a ragged tensor's second size must be open, but it is {}",
         shape_text(tensor.shape));
  }
  const auto values_per_item = static_cast<std::size_t>(item_size(tensor));
  if (values_per_item == 0 || tensor.values.size() % values_per_item != 0) {
    fail(ErrorCode::invalid_argument, "{} values do not make whole items of the shape {}",
         tensor.values.size(), shape_text(tensor.shape));
  }
  check_pointers(tensor, tensor.values.size() / values_per_item, numbers);
}

}  // namespace

std::optional<std::int64_t> try_product(ShapeSpan shape) noexcept {
  std::int64_t result = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0 || (size > 0 && __builtin_mul_overflow(result, size, &result))) return {};
    empty = empty || size == 0;
  }
  return empty ? 0 : result;
}

std::int64_t product(ShapeSpan shape) {
  if (const auto result = try_product(shape)) return *result;
  if (std::ranges::min(shape) < 0) {
    fail(ErrorCode::invalid_argument, "the shape {} has a negative or unknown size",
         shape_text(shape));
  }
  fail(ErrorCode::invalid_argument, "the shape {} has more than 2^63 - 1 positions",
       shape_text(shape));
}

Shape with_sample_axis(std::int64_t samples, ShapeSpan sample_shape) {
  Shape shape(sample_shape.size() + 1, samples);
  std::ranges::copy(sample_shape, shape.begin() + 1);
  return shape;
}

Shape resolve_shape(Shape wanted, ShapeSpan current) {
  const std::string asked = shape_text(wanted);
  const auto total = wide_product(current);
  const auto free_size = std::ranges::find(wanted, kAnySize);
  if (free_size != wanted.end()) {
    *free_size = 1;
    const WideCount known = wide_product(wanted).value_or(0);
    const bool solvable = total && known != 0 && *total / known <= kInt64Max;
    *free_size = solvable ? static_cast<std::int64_t>(*total / known) : kAnySize;
  }
  if (!total || wide_product(wanted) != total) {
    fail(ErrorCode::invalid_argument,
         "cannot reshape {} to {}: the number of positions must stay the same, and only one size "
         "may be left open",
         shape_text(current), asked);
  }
  return wanted;
}

void check_structure(const Tensor& tensor, SampleNumbers numbers) {
  if (tensor.layout == Layout::padded) {
    fail(ErrorCode::wrong_type,
         "a padded tensor has lost the shape of its samples, so it cannot be stored or converted; "
         "read the samples without pad");
  }
  if (tensor.shape.empty() || tensor.shape.size() > kMaxRank || tensor.samples() < 0) {
    fail(ErrorCode::invalid_argument, "the shape is {}; expected 1 to {} sizes, none negative",
         shape_text(tensor.shape), kMaxRank);
  }
  if (tensor.layout == Layout::ragged) return check_ragged(tensor, numbers);
  product(inner_sizes(tensor.shape));
  if (tensor.layout == Layout::coo) return check_indices_size(tensor, tensor.shape.size());
  if (tensor.layout == Layout::csr) {
    check_indices_size(tensor, 1);
    return check_pointers(tensor, tensor.values.size(), numbers);
  }
  if (tensor.values.size() != static_cast<std::size_t>(product(tensor.shape))) {
    fail(ErrorCode::invalid_argument, "there are {} values for the shape {}; expected {}",
         tensor.values.size(), shape_text(tensor.shape), product(tensor.shape));
  }
}

Tensor unfold_single_row(const Tensor& tensor) {
  if (tensor.layout != Layout::csr || tensor.shape.size() != 1 || tensor.indptr.size() != 2) {
    return tensor;
  }
  check_structure(Tensor::csr({1, tensor.shape[0]}, tensor.indptr, tensor.indices, tensor.values));
  return Tensor::coo(tensor.shape, tensor.indices, tensor.values);
}

std::int64_t values_before(const Tensor& tensor, std::int64_t sample) {
  if (tensor.layout == Layout::dense) return sample * product(inner_sizes(tensor.shape));
  const std::int64_t pointer = integer_at(tensor.indptr, sample);
  return tensor.layout == Layout::ragged ? pointer * item_size(tensor) : pointer;
}

Tensor slice_samples(const Tensor& tensor, std::int64_t first, std::int64_t end) {
  const auto begin = static_cast<std::size_t>(values_before(tensor, first));
  const auto count = static_cast<std::size_t>(values_before(tensor, end)) - begin;
  Tensor part{tensor.layout, tensor.shape, {}, {}, tensor.values.slice(begin, count)};
  part.shape[0] = end - first;
  if (tensor.layout == Layout::dense) return part;
  if (tensor.layout == Layout::csr) part.indices = tensor.indices.slice(begin, count);
  part.indptr.reallocate(DType::int64, static_cast<std::size_t>(end - first) + 1);
  auto* pointers = mutable_data_of<std::int64_t>(part.indptr);
  const std::int64_t base = integer_at(tensor.indptr, first);
  for (std::int64_t i = first; i <= end; ++i) *pointers++ = integer_at(tensor.indptr, i) - base;
  return part;
}

Batch slice_samples(const Batch& batch, std::int64_t first, std::int64_t end) {
  Batch part;
  for (const auto& [name, tensor] : batch.fields) {
    part.fields.emplace_back(name, slice_samples(tensor, first, end));
  }
  return part;
}

std::uint64_t size_bytes_of(const Batch& batch, std::int64_t first, std::int64_t end) {
  std::uint64_t total_bytes = 0;
  for (const auto& [name, tensor] : batch.fields) {
    const auto values = values_before(tensor, end) - values_before(tensor, first);
    const std::size_t index_bytes = tensor.indices.empty() ? 0 : size_of(tensor.indices.dtype());
    total_bytes += static_cast<std::uint64_t>(values) * (size_of(tensor.dtype()) + index_bytes);
    if (tensor.layout != Layout::dense) total_bytes += static_cast<std::uint64_t>(end - first) * 8;
  }
  return total_bytes;
}

std::int64_t end_of_chunk(const Batch& batch, std::int64_t first, std::uint64_t size_bytes) {
  return first_where(first + 1, batch.samples(), [&](std::int64_t end) {
    return size_bytes_of(batch, first, end) >= size_bytes;
  });
}

void cast_tensor(Tensor& tensor, DType dtype, SampleNumbers numbers) {
  if (tensor.dtype() == dtype) return;
  Array converted;
  const auto failed = static_cast<std::int64_t>(cast_into(tensor.values, dtype, converted));
  if (failed != static_cast<std::int64_t>(converted.size())) {
    const std::int64_t sample = tensor.layout == Layout::coo
                                    ? integer_at(tensor.indices, failed * std::ssize(tensor.shape))
                                    : first_where(0, tensor.samples(), [&](std::int64_t i) {
                                        return values_before(tensor, i + 1) > failed;
                                      });
    fail(ErrorCode::invalid_argument, {.sample = numbers(sample)}, "{}",
         cast_failure(tensor.values, static_cast<std::size_t>(failed), dtype));
  }
  tensor.values = std::move(converted);
}

void check_utf8(const Tensor& tensor, SampleNumbers numbers) {
  for (std::int64_t sample = 0; sample < tensor.samples(); ++sample) {
    const std::string_view text = tensor.string_at(sample);
    if (is_utf8(text)) continue;
    fail(ErrorCode::invalid_argument, {.sample = numbers(sample)}, "{} is not valid UTF-8",
         in_quotes(text));
  }
}

}  // namespace detail

Tensor Tensor::csr(Shape shape, Array indptr, Array indices, Array values) {
  return {Layout::csr, std::move(shape), std::move(indptr), std::move(indices), std::move(values)};
}

Tensor Tensor::coo(Shape shape, Array coordinates, Array values) {
  return {Layout::coo, std::move(shape), {}, std::move(coordinates), std::move(values)};
}

Tensor Tensor::dense(Shape shape, Array values) {
  return {Layout::dense, std::move(shape), {}, {}, std::move(values)};
}

Tensor Tensor::ragged(Array offsets, Array values, const Shape& item_shape) {
  if (offsets.empty()) {
    detail::fail(ErrorCode::invalid_argument,
                 "the offsets of a ragged tensor are empty; expected one more than the samples");
  }
  Shape shape = {static_cast<std::int64_t>(offsets.size()) - 1, kAnySize};
  for (const std::int64_t size : item_shape) shape.push_back(size);
  return {Layout::ragged, std::move(shape), std::move(offsets), {}, std::move(values)};
}

Tensor Tensor::strings(std::span<const std::string> strings) {
  std::vector<std::int64_t> offsets = {0};
  std::vector<std::uint8_t> bytes;
  for (const std::string& text : strings) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    offsets.push_back(static_cast<std::int64_t>(bytes.size()));
  }
  return ragged(std::move(offsets), std::move(bytes));
}

std::string_view Tensor::string_at(std::int64_t sample) const {
  if (layout != Layout::ragged || shape.size() != 2 || dtype() != DType::uint8 ||
      !detail::is_index_dtype(indptr.dtype())) {
    detail::fail(ErrorCode::wrong_type, "the tensor holds no strings; expected ragged uint8");
  }
  if (sample < 0 || sample >= static_cast<std::int64_t>(indptr.size()) - 1) {
    detail::fail(ErrorCode::out_of_range, "sample {} is out of range for {} samples", sample,
                 samples());
  }
  const auto first = static_cast<std::size_t>(detail::integer_at(indptr, sample));
  const auto end = static_cast<std::size_t>(detail::integer_at(indptr, sample + 1));
  const Array text = values.slice(first, end - first);
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

const Tensor* Batch::find(std::string_view name) const noexcept {
  const auto found = std::ranges::find(fields, name, &Field::first);
  return found == fields.end() ? nullptr : &found->second;
}

const Tensor& Batch::operator[](std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  std::string known;
  for (const Field& field : fields) {
    known.append(known.empty() ? "" : ", ").append(detail::in_quotes(field.first));
  }
  detail::fail(ErrorCode::unknown_field, "the batch has no field {}; it has {}",
               detail::in_quotes(name), known.empty() ? "none" : known);
}

}  // namespace spmap
