#pragma once

// One field's column data from that of several files or parts. An item that is missing (NaN, a
// negative code or empty) never hides another. Types and categories combine as in an aligned
// concatenation.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/private_api.hpp"
#include "spmap/dataset.hpp"
#include "steps/column_map.hpp"

namespace spmap::detail {

struct ColumnSource {
  Dataset data;
  /// The columns that its samples are about. Null for 0, 1, 2, ...
  SharedColumnMap columns{};
};

/// For a view, in which the first source wins. Integers become text if they would be rounded, or
/// meet text. An entry that differs in kind or shape is taken only from the sources that are like
/// the first.
Dataset view_column_data(const std::vector<ColumnSource>& sources, std::int64_t width);

/// For an append, in which `added` wins, and all of those are errors. Item i of `added` belongs
/// to column `columns[i]`, or without `columns` to column i. The result has at least
/// `least_columns` samples.
SPMAP_PRIVATE_API Dataset merge_column_data(const Dataset& old, const Dataset& added,
                                            std::span<const std::int64_t> columns = {},
                                            std::int64_t least_columns = 0);

/// Whether `dtype` cannot hold one of the field's integers. A cast to floats rounds in silence, and
/// long integers are often ids. It loads the field.
SPMAP_PRIVATE_API bool would_be_rounded(const Field& entry, DType dtype);

/// Each sample of a field of strings, categories or integers, as text. Empty where it is missing.
SPMAP_PRIVATE_API std::vector<std::string> read_as_text(const Field& field);
/// A copy in memory of such a field, as categories.
Dataset as_categories(const Field& field);

/// An aligned concatenation makes it NaN, -1 or empty in every field.
SPMAP_PRIVATE_API Dataset sample_without_fields();

}  // namespace spmap::detail
