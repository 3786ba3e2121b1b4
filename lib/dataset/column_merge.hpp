#pragma once

// One field's column data from that of several files or parts. An item that is missing (NaN, a
// negative code or empty) never hides another. Types and categories combine as in an aligned
// concatenation, but integers that this would round are an error.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// For each column of a view, the one of a field that it is, or kNoColumn.
using SharedColumns = std::shared_ptr<const std::vector<std::int64_t>>;

struct ColumnSource {
  Dataset data;
  /// The sample of `data` that is about each column. Null for 0, 1, 2, ...
  SharedColumns rows{};
};

/// For a view, in which the first source wins. An entry that is text in one source and numbers in
/// another, or of another shape, is taken only from those that are like the first.
Dataset view_column_data(const std::vector<ColumnSource>& sources, std::int64_t width);

/// For an append, in which `added` wins, and such an entry is an error. Item i of `added` belongs
/// to column `columns[i]`, or without `columns` to column i. The result has at least
/// `least_columns` samples.
SPMAP_PRIVATE_API Dataset merge_column_data(const Dataset& old, const Dataset& added,
                                            std::span<const std::int64_t> columns = {},
                                            std::int64_t least_columns = 0);

/// An aligned concatenation makes it NaN, -1 or empty in every field.
SPMAP_PRIVATE_API Dataset sample_without_fields();

}  // namespace spmap::detail
