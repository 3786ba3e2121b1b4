#pragma once

// Questions about a field's schema that the reader and the writer share: whether a file can hold
// it, how large a sample is, and how messages describe it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/private_api.hpp"
#include "spmap/schema.hpp"

namespace spmap::detail {

inline constexpr std::size_t kMaxFieldNameBytes = 1024;
/// The field of strings that names the samples, if any does.
inline constexpr std::string_view kSampleNameField = "sample_name";

/// An error (invalid_argument or wrong_type) unless a file can hold these fields.
void check_schema(const Schema& schema);

/// Whether the first size is left to grow with the data.
inline bool grows(const FieldSchema& field) {
  return field.kind == FieldKind::sparse && !field.sample_shape.empty() &&
         field.sample_shape[0] == kAnySize;
}

/// The first size of a sample, or 0 for scalar samples.
inline std::int64_t width_of(const FieldSchema& field) {
  return field.sample_shape.empty() ? 0 : field.sample_shape[0];
}

/// The positions in a sample; for a ragged field, in an item.
std::int64_t unit_size(const FieldSchema& field);

/// The values in each of the units that a field's pointers count: entries, items, or for a dense
/// field, samples.
inline std::int64_t values_per_unit(const FieldSchema& schema) {
  return schema.kind == FieldKind::sparse ? 1 : unit_size(schema);
}

/// The least first size that lets a field that grows hold every index below `index_end`.
std::int64_t least_width(const FieldSchema& field, std::int64_t index_end);

/// Whether the fields are the same, but for their index base and a sparse field's first size.
bool same_but_for_width(const FieldSchema& left, const FieldSchema& right);

/// "sparse float32 [3, 31, 31]"
SPMAP_PRIVATE_API std::string describe(const FieldSchema& field);
/// "'x', 'y'"
SPMAP_PRIVATE_API std::string names_text(const Schema& schema);
/// Null if there is no such field.
SPMAP_PRIVATE_API const FieldSchema* find_field(const Schema& schema,
                                                std::string_view name) noexcept;

/// Finds many fields of a schema, which must outlive it, without a search for each.
class FieldPositions {
 public:
  explicit FieldPositions(const Schema& schema) : schema_(schema) {}

  /// Fields mostly come in the schema's order, so `likely` is tried first.
  std::optional<std::size_t> find(std::string_view name, std::size_t likely = 0) const {
    if (likely < schema_.size() && schema_[likely].name == name) return likely;
    for (std::size_t i = positions_.size(); i < schema_.size(); ++i)
      positions_.emplace(schema_[i].name, i);
    const auto found = positions_.find(name);
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  const Schema& schema_;
  mutable std::unordered_map<std::string_view, std::size_t> positions_;  // Made on the first miss.
};

}  // namespace spmap::detail
