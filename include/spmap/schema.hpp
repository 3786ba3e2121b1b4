#pragma once

/// \file
/// What the samples of a field have in common.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmap/dtype.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

namespace detail {
struct InternalSchema {
  /// The format of the text, if the user gave FieldSchema::index_base against its rule.
  std::string index_base_given_for{};
};
}  // namespace detail

/// The most axes of a field, the sample axis included.
inline constexpr std::size_t kMaxRank = 8;
/// The most fields of a dataset.
inline constexpr std::size_t kMaxFields = 4096;

/// How a field holds its samples. The numbers are those stored in files.
enum class FieldKind : std::uint8_t {
  sparse = 1,  ///< Only the entries that were given are stored, with their places.
  dense,       ///< Every value is stored.
  ragged,      ///< The first axis of a sample has a length of its own.
};

/// How a sparse field is stored. The numbers are those stored in files.
enum class Encoding : std::uint8_t {
  plain = 1,  ///< CSR arrays, which can be mapped without a copy.
  packed,     ///< Each sample is compressed by itself, without loss.
};

/// What the samples of a ragged uint8 field mean. The numbers are those stored in files.
enum class Content : std::uint8_t {
  numbers = 1,  ///< Numbers, as in any other field.
  utf8,         ///< Text in UTF-8.
  bytes,        ///< Strings of any bytes.
};

/// "sparse", "dense" or "ragged".
SPMAP_API std::string_view name_of(FieldKind kind) noexcept;
/// "plain" or "packed".
SPMAP_API std::string_view name_of(Encoding encoding) noexcept;
/// "numbers", "utf8" or "bytes".
SPMAP_API std::string_view name_of(Content content) noexcept;

/// What every sample of a field has in common.
struct SPMAP_API FieldSchema {
  /// The field's name.
  std::string name{};
  /// Whether the field is sparse, dense or ragged.
  FieldKind kind = FieldKind::sparse;
  /// The type of the values; uint8 for strings.
  DType dtype = DType::float32;
  /// The shape without the sample axis. A ragged field's first size is kAnySize. When writing, a
  /// sparse field's first size may be kAnySize too: it then grows to fit the data.
  Shape sample_shape{};
  /// Whether the samples of a ragged uint8 field are strings.
  Content content = Content::numbers;
  /// The number (0 or 1) of the first index in the text that this field came from.
  std::optional<int> index_base{};
  /// What the values were in pandas, AnnData or Arrow, as the JSON object of format/HINTS.md, or
  /// empty. It plays no part in equality.
  std::string hints{};
  /// \private
  detail::InternalSchema internal{};

  /// The schema of a field `name` with the kind, type and sample shape of `tensor`.
  static FieldSchema of(std::string name, const Tensor& tensor);

  /// Whether all members but `hints` are equal.
  bool operator==(const FieldSchema& other) const {
    return name == other.name && kind == other.kind && dtype == other.dtype &&
           sample_shape == other.sample_shape && content == other.content &&
           index_base == other.index_base;
  }
};

/// The fields of a dataset, in order.
using Schema = std::vector<FieldSchema>;

}  // namespace spmap
