#pragma once

/// \file
/// Loading a whole field in one call.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "spmap/dataset.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

/// Options of load(), load_tensor() and load_eigen().
struct LoadOptions {
  /// The field to load. Default: the only field, or else "x".
  std::string field{};
  /// Whether to check the checksums and indices. Default: only if the data is copied, so a mapped
  /// result is unchecked.
  std::optional<bool> verify{};
  /// How the files are read. With Io::pread or Io::direct, the result is a copy in memory.
  Io io = Io::mmap;
};

/// Loads a whole field, from any encoding; see Field::load(). A `dtype` or `index_dtype` that is
/// not the stored one costs a verified copy. With `index_dtype`, the field must be sparse, and
/// comes as csr.
SPMAP_API Tensor load_tensor(const std::filesystem::path& path, const LoadOptions& options = {},
                             std::optional<DType> dtype = {},
                             std::optional<DType> index_dtype = {});

/// A csr Tensor with typed access. It keeps its memory alive. A tensor without a sample axis is one
/// row.
template <class Value, class Index = std::int32_t>
class Csr {
 public:
  /// Takes over `tensor`. It throws ErrorCode::wrong_type unless that has these types.
  explicit Csr(Tensor tensor)
      : tensor_(std::move(tensor)),
        indptr_(tensor_.indptr.as<Index>()),
        indices_(tensor_.indices.as<Index>()),
        values_(tensor_.values.as<Value>()) {}

  /// The tensor's shape.
  const Shape& shape() const noexcept { return tensor_.shape; }
  /// Row i has the entries `indptr()[i]` to `indptr()[i + 1]` (exclusive).
  std::span<const Index> indptr() const noexcept { return indptr_; }
  /// The place of each entry in its flattened sample.
  std::span<const Index> indices() const noexcept { return indices_; }
  /// The value of each entry.
  std::span<const Value> values() const noexcept { return values_; }
  /// The same data without its C++ types.
  const Tensor& tensor() const noexcept { return tensor_; }

 private:
  Tensor tensor_;
  std::span<const Index> indptr_;
  std::span<const Index> indices_;
  std::span<const Value> values_;
};

/// Loads a whole sparse field. If it is plain and stored with these types, it is mapped in O(1),
/// and checked only if LoadOptions::verify says so. Otherwise it is a verified copy.
template <class Value, class Index = std::int32_t>
Csr<Value, Index> load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  return Csr<Value, Index>(load_tensor(path, options, dtype_of<Value>(), dtype_of<Index>()));
}

}  // namespace spmap
