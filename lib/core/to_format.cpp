#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "spmap/tensor.hpp"

namespace spmap {
namespace detail {
namespace {

Tensor canonical_csr(const Tensor& tensor, std::optional<DType> dtype) {
  Tensor csr = to_csr(tensor, {});
  if (dtype) cast_tensor(csr, *dtype, {});
  make_canonical(csr, Duplicates::sum, {});
  return csr;
}

Tensor canonical_vector(const Tensor& coo, std::optional<DType> dtype) {
  const Tensor row = canonical_csr(as_one_sample(coo), dtype);
  return Tensor::coo(coo.shape, cast(row.indices, DType::int64), row.values);
}

/// Moves the entries of a canonical csr tensor to rows of another size. Their order stays.
Tensor regroup(const Tensor& csr, const Shape& shape) {
  const auto old_size = static_cast<__uint128_t>(product(inner_sizes(csr.shape)));
  const std::int64_t new_size = product(inner_sizes(shape));
  Tensor out =
      Tensor::csr(shape, Array::allocate(DType::int64, static_cast<std::size_t>(shape[0]) + 1),
                  Array::allocate(index_dtype_for(new_size), csr.values.size()), csr.values);
  auto* pointers = mutable_data_of<std::int64_t>(out.indptr);
  pointers[0] = 0;
  std::int64_t new_row = 0;
  std::int64_t entry = 0;
  visit_index_dtype(out.indices.dtype(), [&]<class Index>(Index) {
    auto* indices = mutable_data_of<Index>(out.indices);
    __uint128_t new_row_start = 0;
    for (std::int64_t row = 0; row < csr.samples(); ++row) {
      for (const std::int64_t end = integer_at(csr.indptr, row + 1); entry < end; ++entry) {
        const __uint128_t place = old_size * static_cast<std::uint64_t>(row) +
                                  static_cast<std::uint64_t>(integer_at(csr.indices, entry));
        while (place - new_row_start >= static_cast<std::uint64_t>(new_size)) {
          new_row_start += static_cast<std::uint64_t>(new_size);
          pointers[++new_row] = entry;
        }
        indices[entry] = static_cast<Index>(place - new_row_start);
      }
    }
  });
  std::fill(pointers + new_row + 1, pointers + shape[0] + 1, entry);
  return out;
}

/// As regroup(), but coo stays coo, and its entries keep their order and their duplicates.
Tensor reshape_coo(const Tensor& coo, const Shape& shape) {
  const Array flat = flatten_coordinates(coo.indices, coo.shape, {});
  const auto old_size = static_cast<__uint128_t>(product(inner_sizes(coo.shape)));
  const auto new_size = static_cast<std::uint64_t>(product(inner_sizes(shape)));
  Array coordinates = Array::allocate(DType::int64, flat.size() * shape.size());
  auto* out = mutable_data_of<std::int64_t>(coordinates);
  for (std::int64_t entry = 0; entry < std::ssize(flat); ++entry, out += shape.size()) {
    const std::int64_t row = integer_at(coo.indices, entry * std::ssize(coo.shape));
    const __uint128_t place = old_size * static_cast<std::uint64_t>(row) +
                              static_cast<std::uint64_t>(integer_at(flat, entry));
    out[0] = static_cast<std::int64_t>(place / new_size);
    auto rest = static_cast<std::int64_t>(place % new_size);
    for (std::size_t axis = shape.size(); axis-- > 1; rest /= shape[axis]) {
      out[axis] = rest % shape[axis];
    }
  }
  return Tensor::coo(shape, std::move(coordinates), coo.values);
}

Tensor coo_in_input_order(const Tensor& csr) {
  const std::int64_t sample_size = product(inner_sizes(csr.shape));
  Array coordinates = Array::allocate(DType::int64, csr.values.size() * 2);
  auto* out = mutable_data_of<std::int64_t>(coordinates);
  for (std::int64_t row = 0, entry = 0; row < csr.samples(); ++row) {
    for (const std::int64_t end = integer_at(csr.indptr, row + 1); entry < end; ++entry) {
      *out++ = row;
      *out++ = integer_at(csr.indices, entry);
    }
  }
  return Tensor::coo({csr.samples(), sample_size}, std::move(coordinates), csr.values);
}

}  // namespace
}  // namespace detail

Tensor to_format(const Tensor& tensor, const TensorFormat& format) {
  Tensor source = detail::unfold_single_row(tensor);
  detail::check_structure(source);
  const bool sparse = source.layout == Layout::csr || source.layout == Layout::coo;
  const Layout layout = format.layout.value_or(sparse ? Layout::csr : source.layout);
  if (layout != Layout::dense && !format.axes.empty()) {
    detail::fail(ErrorCode::invalid_argument, "an order of axes applies only to dense output");
  }
  Tensor out;
  if (!sparse && layout == source.layout) {
    if (format.dtype) detail::cast_tensor(source, *format.dtype, {});
    if (format.axes.empty()) return source;
    detail::transpose_dense(source, format.axes, out);
    return out;
  }
  if (layout == Layout::ragged) {
    detail::fail(ErrorCode::wrong_type, "only a ragged tensor has the ragged layout");
  }
  if (layout == Layout::coo && source.layout == Layout::coo && source.shape.size() == 1) {
    return detail::canonical_vector(source, format.dtype);
  }
  source = detail::canonical_csr(source, format.dtype);
  if (layout == Layout::csr) return source;
  if (layout == Layout::coo) {
    detail::csr_to_coo(source, out);
  } else {
    detail::csr_to_dense(source, format.axes, out);
  }
  return out;
}

Tensor reshape(const Tensor& tensor, Shape shape) {
  Tensor source = detail::unfold_single_row(tensor);
  detail::check_structure(source);
  if (source.layout == Layout::ragged) {
    detail::fail(ErrorCode::wrong_type, "a ragged tensor cannot be reshaped");
  }
  shape = detail::resolve_shape(std::move(shape), source.shape);
  if (shape.empty() || shape.size() > kMaxRank) {
    detail::fail(ErrorCode::invalid_argument, "the shape is {}; expected 1 to {} sizes",
                 detail::shape_text(shape), kMaxRank);
  }
  if (source.layout == Layout::coo) {
    return shape == source.shape ? source : detail::reshape_coo(source, shape);
  }
  if (source.layout == Layout::dense || shape[0] == source.shape[0]) {
    source.shape = std::move(shape);
    return source;
  }
  if (shape.size() > 1 && detail::is_canonical(source)) return detail::regroup(source, shape);
  // Duplicates stay, so that the writer can still refuse them.
  const Tensor coo = detail::reshape_coo(detail::coo_in_input_order(source), shape);
  return shape.size() == 1 ? coo : detail::to_csr(coo, {});
}

}  // namespace spmap
