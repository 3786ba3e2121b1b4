#pragma once

// What becomes of a field, its names and its column data when columns are chosen or matched.

#include <functional>
#include <vector>

#include "dataset/view.hpp"

namespace spmap::detail {

/// The labels that a field had, and what has become of its columns.
struct MappedLabels {
  MappedLabels(const View& view, const ViewField& field, SharedColumnMap map);

  ErrorPlace place;
  Labels labels;
  SharedColumnMap columns;
};

/// Gives each column of `labels` the name and the data of the first source that has any.
void inherit_labels(std::vector<MappedLabels> sources, Labels& labels);

/// Adds the step, and leaves the field without names and column data. See select_columns_step().
void map_columns(ViewField& field, const SharedColumnMap& map, bool negative_gaps = false);

}  // namespace spmap::detail
