#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmap/dtype.hpp"
#include "spmap/tensor.hpp"

namespace spmap {

/// Axes of a field, the sample axis included.
inline constexpr std::size_t kMaxRank = 8;
inline constexpr std::size_t kMaxFields = 4096;

// The numbers of these enumerations are those stored in files.
enum class FieldKind : std::uint8_t { sparse = 1, dense, ragged };
enum class Encoding : std::uint8_t { plain = 1, packed };
/// What the samples of a ragged uint8 field mean.
enum class Content : std::uint8_t { numbers = 1, utf8, bytes };

SPMAP_API std::string_view name_of(FieldKind kind) noexcept;
SPMAP_API std::string_view name_of(Encoding encoding) noexcept;
SPMAP_API std::string_view name_of(Content content) noexcept;

/// What every sample of a field has in common.
struct SPMAP_API FieldSchema {
  std::string name{};
  FieldKind kind = FieldKind::sparse;
  DType dtype = DType::float32;
  /// Without the sample axis. A ragged field's first size is kAnySize. When writing, a sparse
  /// field's first size may be kAnySize too: it then grows to fit the data.
  Shape sample_shape{};
  Content content = Content::numbers;
  /// The number (0 or 1) of the first index in the text that this field came from.
  std::optional<int> index_base{};
  /// The format of that text, if the user gave the number against its rule. It plays no part in
  /// equality.
  std::string index_base_given_for{};
  /// What the values were in pandas, AnnData or Arrow, as the JSON object of format/HINTS.md, or
  /// empty. It plays no part in equality.
  std::string hints{};

  /// The kind, type and sample shape that `tensor` has.
  static FieldSchema of(std::string name, const Tensor& tensor);

  bool operator==(const FieldSchema& other) const {
    return name == other.name && kind == other.kind && dtype == other.dtype &&
           sample_shape == other.sample_shape && content == other.content &&
           index_base == other.index_base;
  }
};

using Schema = std::vector<FieldSchema>;

}  // namespace spmap
