// The products of a field, and of its transpose, with a dense vector or matrix.

#include <complex>
#include <cstring>

#include "core/fail.hpp"
#include "math/dot.hpp"
#include "math/matrix.hpp"

namespace spmap {
namespace detail {
namespace {

using Complex = std::complex<double>;

/// The type of NumPy's product, for which bfloat16 counts as float32.
DType product_dtype(DType left, DType right) {
  const DType common = promote(left, right);
  return common == DType::bfloat16 ? DType::float32 : common;
}

/// Calls `visitor(Value{}, Sum{})` with the types in which the field's values are read and their
/// products added. The commonest values need no conversion. Integers are added without a sign,
/// which wraps around as NumPy's do.
template <class Visitor>
Array visit_arithmetic(DType stored, DType result, const Visitor& visitor) {
  if (is_complex(result)) return visitor(Complex{}, Complex{});
  if (!is_float(result)) return visitor(std::uint64_t{}, std::uint64_t{});
  if (stored == DType::int32) return visitor(std::int32_t{}, double{});
  if (stored == DType::float32 || size_of(stored) <= 2) return visitor(float{}, double{});
  return visitor(double{}, double{});
}

template <class Sum, class Value>
[[gnu::always_inline]] inline Sum times(Value value, Sum factor) {
  if constexpr (kIsComplex<Sum>) {
    // The operator is a slow call, which tries to make an infinity of NaN. NumPy does not.
    return {value.real() * factor.real() - value.imag() * factor.imag(),
            value.real() * factor.imag() + value.imag() * factor.real()};
  } else {
    return static_cast<Sum>(value) * factor;
  }
}

template <class Sum, class Value>
[[gnu::always_inline]] inline void add_multiple(Value value, const Sum* __restrict row,
                                                std::int64_t count, Sum* __restrict out) {
  for (std::int64_t i = 0; i < count; ++i) out[i] += times(value, row[i]);
}

/// `out` gets `k` numbers for each sample of the chunk.
template <class Value, class Sum>
void multiply_chunk(const MatrixChunk& chunk, const Sum* dense, std::int64_t k, Sum* out) {
  if (k == 1) {
    return for_each_row<Value>(chunk, [=](auto row, auto indices, auto values, auto count) {
      const auto factor = [=](std::int64_t i) { return dense[indices[i]]; };
      if constexpr (std::is_floating_point_v<Sum>) {
        out[row] = dot<Sum>(values, count, factor);
      } else {
        Sum sum{};
        for (std::int64_t i = 0; i < count; ++i) sum += times(values[i], factor(i));
        out[row] = sum;
      }
    });
  }
  for_each_row<Value>(chunk, [=](auto row, auto indices, auto values, auto count) {
    Sum* __restrict const sums = out + row * k;
    std::fill_n(sums, k, Sum{});
    const auto term = [=](std::int64_t i, std::int64_t j) {
      return times(values[i], dense[indices[i] * k + j]);
    };
    std::int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      for (std::int64_t j = 0; j < k; ++j)
        sums[j] += (term(i, j) + term(i + 1, j)) + (term(i + 2, j) + term(i + 3, j));
    }
    for (; i < count; ++i) add_multiple(values[i], dense + indices[i] * k, k, sums);
  });
}

/// `dense` has `k` numbers for each sample of the chunk, and `sums` for each column.
template <class Value, class Sum>
void add_transposed_chunk(const MatrixChunk& chunk, const Sum* dense, std::int64_t k, Sum* sums) {
  if (k == 1) {
    return for_each_row<Value>(chunk, [=](auto row, auto indices, auto values, auto count) {
      const Sum factor = dense[row];
      for (std::int64_t i = 0; i < count; ++i) sums[indices[i]] += times(values[i], factor);
    });
  }
  for_each_row<Value>(chunk, [=](auto row, auto indices, auto values, auto count) {
    for (std::int64_t i = 0; i < count; ++i)
      add_multiple(values[i], dense + row * k, k, sums + indices[i] * k);
  });
}

/// A field and an operand that fit each other.
class Product {
 public:
  Product(const Field& field, const Tensor& dense, bool transposed, int threads)
      : matrix_(field, "a product needs"),
        dense_(dense),
        stored_(field.dtype()),
        result_(product_dtype(stored_, dense.dtype())),
        threads_(threads) {
    if (dense.layout != Layout::dense) {
      fail(ErrorCode::wrong_type, matrix_.place(), "a product needs a dense operand");
    }
    Shape own{matrix_.samples(), matrix_.columns()};
    if (transposed) std::swap(own[0], own[1]);
    if (dense.shape.empty() || dense.shape.size() > 2 || dense.shape[0] != own[1]) {
      fail(ErrorCode::invalid_argument, matrix_.place(),
           "cannot multiply {0} {1} by an operand of the shape {2}: expected [{3}] or [{3}, k]",
           transposed ? "its transpose, of the shape" : "the shape", shape_text(own),
           shape_text(dense.shape), own[1]);
    }
    at_place(matrix_.place(), [&] { check_structure(dense); });
    k_ = dense.shape.size() == 1 ? 1 : dense.shape[1];
    shape_ = dense.shape;
    shape_[0] = own[0];
  }

  Tensor multiply() const {
    matrix_.require_memory(shape_[0], row_bytes(size_of(result_)));
    // One sample has few enough entries to be added in float32, as SciPy and NumPy do.
    const bool is_single = is_float(result_) && result_ != DType::float64;
    const auto multiply = [this]<class Value, class Sum>(Value, Sum) {
      return multiply_as<Value, Sum>();
    };
    return Tensor::dense(shape_, is_single ? multiply(float{}, float{})
                                           : visit_arithmetic(stored_, result_, multiply));
  }

  Tensor multiply_transposed() const {
    const auto multiply = [this]<class Value, class Sum>(Value, Sum) {
      return converted(multiply_transposed_as<Value, Sum>(), result_);
    };
    return Tensor::dense(shape_, visit_arithmetic(stored_, result_, multiply));
  }

 private:
  double row_bytes(std::size_t number_bytes) const noexcept {
    return static_cast<double>(k_) * static_cast<double>(number_bytes);
  }
  PassOptions pass(DType dtype) const { return {"multiplying", dtype, threads_, k_, true}; }

  /// The part of `array` that belongs to the chunk's samples.
  Array rows_of(const Array& array, const MatrixChunk& chunk) const {
    return array.slice(static_cast<std::size_t>(chunk.first_sample * k_),
                       static_cast<std::size_t>(chunk.tensor.samples() * k_));
  }

  template <class Value, class Sum>
  Array multiply_as() const {
    Array result = Array::allocate(result_, static_cast<std::size_t>(shape_[0] * k_));
    if (result.empty()) return result;
    const Array dense = converted(dense_.values, dtype_of<Sum>());
    const auto multiply = [&](const MatrixChunk& chunk) {
      Array out = rows_of(result, chunk);
      Array sums = result_ == dtype_of<Sum>() ? out : Array::allocate(dtype_of<Sum>(), out.size());
      multiply_chunk<Value>(chunk, data_of<Sum>(dense), k_, mutable_data_of<Sum>(sums));
      if (result_ == dtype_of<Sum>()) return;
      std::memcpy(out.mutable_data(), converted(sums, result_).data(), out.size_bytes());
    };
    matrix_.for_each_chunk(multiply, pass(dtype_of<Value>()));
    return result;
  }

  template <class Value, class Sum>
  Array multiply_transposed_as() const {
    const std::size_t copy_bytes = result_ == dtype_of<Sum>() ? 0 : size_of(result_);
    matrix_.require_memory(shape_[0], row_bytes(sizeof(Sum) + copy_bytes));
    const auto add = [this](const MatrixChunk& chunk, Array& sums) {
      const Array dense = converted(rows_of(dense_.values, chunk), dtype_of<Sum>());
      add_transposed_chunk<Value>(chunk, data_of<Sum>(dense), k_, mutable_data_of<Sum>(sums));
    };
    return matrix_.sum_columns({dtype_of<Sum>(), k_, add}, pass(dtype_of<Value>()));
  }

  Matrix matrix_;
  const Tensor& dense_;
  DType stored_;
  DType result_;
  int threads_;
  std::int64_t k_ = 1;  // The operand's columns.
  Shape shape_;         // Of the result.
};

}  // namespace
}  // namespace detail

Tensor Field::multiply(const Tensor& dense, int threads) const {
  return detail::Product(*this, dense, false, threads).multiply();
}

Tensor Field::multiply_transposed(const Tensor& dense, int threads) const {
  return detail::Product(*this, dense, true, threads).multiply_transposed();
}

}  // namespace spmap
