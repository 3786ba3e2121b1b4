#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "spmap/dataset.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

struct LoadOptions {
  /// Default: the only field, or else "x".
  std::string field{};
  /// Default: verify unless nothing is copied.
  std::optional<bool> verify{};
  /// With Io::pread or Io::direct, the result is a copy in memory.
  Io io = Io::mmap;
};

/// A whole field, from any encoding; see Field::load(). A type that is given and is not the stored
/// one costs a verified copy. With `index_dtype`, the field must be sparse, and comes as csr.
SPMAP_API Tensor load_tensor(const std::filesystem::path& path, const LoadOptions& options = {},
                             std::optional<DType> dtype = {},
                             std::optional<DType> index_dtype = {});

/// A csr Tensor with typed access. It keeps its memory alive. A tensor without a sample axis is one
/// row.
template <class Value, class Index = std::int32_t>
class Csr {
 public:
  /// An error unless `tensor` has these types.
  explicit Csr(Tensor tensor)
      : tensor_(std::move(tensor)),
        indptr_(tensor_.indptr.as<Index>()),
        indices_(tensor_.indices.as<Index>()),
        values_(tensor_.values.as<Value>()) {}

  const Shape& shape() const noexcept { return tensor_.shape; }
  std::span<const Index> indptr() const noexcept { return indptr_; }
  std::span<const Index> indices() const noexcept { return indices_; }
  std::span<const Value> values() const noexcept { return values_; }
  const Tensor& tensor() const noexcept { return tensor_; }

 private:
  Tensor tensor_;
  std::span<const Index> indptr_;
  std::span<const Index> indices_;
  std::span<const Value> values_;
};

/// A whole sparse field; mapped if it is plain and stored with these types.
template <class Value, class Index = std::int32_t>
Csr<Value, Index> load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  return Csr<Value, Index>(load_tensor(path, options, dtype_of<Value>(), dtype_of<Index>()));
}

}  // namespace spmap
