#pragma once

/// \file
/// Saving and loading Eigen sparse matrices. It is not part of spmap.hpp, and needs Eigen 3.3 or
/// newer on the include path.

#include <Eigen/SparseCore>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "spmap/error.hpp"
#include "spmap/load.hpp"
#include "spmap/writer.hpp"

namespace spmap {

/// A csr tensor whose samples are the rows of `matrix`. It borrows the arrays of a compressed,
/// row-major matrix or map, which must then outlive it. Any other sparse expression is copied.
template <class Derived>
Tensor from_eigen(const Eigen::SparseMatrixBase<Derived>& matrix) {
  using Value = typename Derived::Scalar;
  using Stored = typename Derived::StorageIndex;
  using Index = std::conditional_t<sizeof(Stored) < 4, std::int32_t, Stored>;
  const auto view = [](const auto& rows, const std::shared_ptr<const void>& owner) {
    const auto entries = static_cast<std::size_t>(rows.nonZeros());
    const auto pointers = static_cast<std::size_t>(rows.rows()) + 1;
    return Tensor::csr({rows.rows(), rows.cols()},
                       Array::borrow(dtype_of<Index>(), rows.outerIndexPtr(), pointers, owner),
                       Array::borrow(dtype_of<Index>(), rows.innerIndexPtr(), entries, owner),
                       Array::borrow(dtype_of<Value>(), rows.valuePtr(), entries, owner));
  };

  using RowMajor = Eigen::SparseMatrix<Value, Eigen::RowMajor, Index>;
  if constexpr (std::is_same_v<Derived, RowMajor> ||
                std::is_base_of_v<Eigen::Map<RowMajor>, Derived> ||
                std::is_base_of_v<Eigen::Map<const RowMajor>, Derived>) {
    if (matrix.derived().isCompressed()) return view(matrix.derived(), nullptr);
  }
  const auto copy = std::make_shared<RowMajor>(matrix.derived());
  copy->makeCompressed();
  return view(*copy, copy);
}

/// Saves a sparse matrix or expression of either storage order, compressed or not, as field "x".
template <class Derived>
WriteSummary save(const std::filesystem::path& path, const Eigen::SparseMatrixBase<Derived>& matrix,
                  const WriteOptions& options = {}) {
  return save(path, from_eigen(matrix), options);
}

/// A csr tensor as a read-only Eigen matrix with one row for each sample, which is flattened. It
/// copies nothing, and keeps the tensor's memory alive.
template <class Value, class Index = std::int32_t>
class EigenMap : public Eigen::Map<const Eigen::SparseMatrix<Value, Eigen::RowMajor, Index>> {
 public:
  /// Maps `tensor`. It throws ErrorCode::wrong_type unless that is csr with these types.
  explicit EigenMap(Tensor tensor) : EigenMap(Csr<Value, Index>(require_csr(std::move(tensor)))) {}
  /// Maps `csr`. It throws ErrorCode::wrong_type if `Index` cannot count its columns.
  explicit EigenMap(Csr<Value, Index> csr)
      : Eigen::Map<const Eigen::SparseMatrix<Value, Eigen::RowMajor, Index>>(
            std::ssize(csr.indptr()) - 1, columns_of(csr), std::ssize(csr.values()),
            csr.indptr().data(), csr.indices().data(), csr.values().data()),
        csr_(std::move(csr)) {}

 private:
  static Tensor require_csr(Tensor tensor) {
    if (tensor.layout == Layout::csr) return tensor;
    throw Error(ErrorCode::wrong_type, "only a csr tensor can be mapped as an Eigen matrix");
  }

  static Eigen::Index columns_of(const Csr<Value, Index>& csr) {
    const Shape& shape = csr.shape();
    const bool is_lone_vector = shape.size() == 1 && csr.indptr().size() == 2;
    std::int64_t columns = is_lone_vector ? shape[0] : 1;
    for (std::size_t axis = 1; axis < shape.size(); ++axis) columns *= shape[axis];
    if (columns <= std::numeric_limits<Index>::max()) return columns;
    throw Error(ErrorCode::wrong_type,
                "a matrix of " + std::to_string(columns) + " columns needs 64-bit indices");
  }

  Csr<Value, Index> csr_;
};

/// Loads a whole sparse field as load() does: it is mapped if it is plain and stored with these
/// types.
template <class Value, class Index = std::int32_t>
EigenMap<Value, Index> load_eigen(const std::filesystem::path& path,
                                  const LoadOptions& options = {}) {
  return EigenMap<Value, Index>(load<Value, Index>(path, options));
}

}  // namespace spmap
