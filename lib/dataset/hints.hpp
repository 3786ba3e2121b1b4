#pragma once

// What becomes of a field's hints (format/HINTS.md) when its samples are joined or changed. Hints
// are JSON text, and empty if there are none.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "core/private_api.hpp"
#include "spmap/schema.hpp"

namespace spmap::detail {

/// The fields and the column data that AnnData's elements become start with these.
inline constexpr std::string_view kLayersPrefix = "layers/";
inline constexpr std::string_view kObsmPrefix = "obsm/";
inline constexpr std::string_view kObspPrefix = "obsp/";
inline constexpr std::string_view kVarmPrefix = "varm/";

/// In a field with the hint "time".
inline constexpr std::int64_t kMissingTime = std::numeric_limits<std::int64_t>::min();

/// Empty unless the key has a string.
SPMAP_PRIVATE_API std::string text_hint(const std::string& hints, const char* key);
/// An empty `text` removes the key.
SPMAP_PRIVATE_API void set_text_hint(std::string& hints, const char* key, const std::string& text);

/// Whether the field has the hint "time", and is fit for it.
SPMAP_PRIVATE_API bool holds_times(const FieldSchema& field);

/// Whether the field has no categories, and an empty name stands in for them.
inline bool has_stand_in_category(const FieldSchema& field) {
  return text_hint(field.hints, "categories") == "none";
}

/// Whether the categories are ordered, given that there are `count`.
SPMAP_PRIVATE_API bool is_ordered(const std::string& hints, std::size_t count);
/// Says that this many categories are ordered, or that they are not.
SPMAP_PRIVATE_API void set_ordered(std::string& hints, std::optional<std::size_t> count);

/// The field's hints. Its integers or bools count as nullable, as they do beside some that are.
SPMAP_PRIVATE_API std::string hints_as_nullable(const FieldSchema& field);

/// The hints of the samples of `field` followed by those of `other`, whose category codes mean the
/// same. Keys on which they agree stay. When `appending`, so do those that `other` says nothing of.
/// Times in different units are an error (invalid_argument), since no hint could tell them apart.
SPMAP_PRIVATE_API std::string join_hints(const FieldSchema& field, const FieldSchema& other,
                                         bool appending);

/// Keeps only the hints that say nothing of the values.
SPMAP_PRIVATE_API void drop_value_hints(std::string& hints);

/// For a field whose samples or columns are chosen anew. The columns of an obsp are then no longer
/// its samples. Any other field stays as it is.
void mark_stale_columns(FieldSchema& field);

}  // namespace spmap::detail
