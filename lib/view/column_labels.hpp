#pragma once

// What becomes of the names and the data of columns when columns are chosen or matched.

#include <memory>
#include <string>
#include <vector>

#include "dataset/column_merge.hpp"
#include "dataset/view.hpp"

namespace spmap::detail {

struct ChosenColumns {
  Field field;
  SharedColumns columns;
};

/// Column data for a view. Each column has the item of the first field that gives it one.
std::function<Dataset()> chosen_column_data(std::vector<ChosenColumns> sources);

/// Each sample of a field of strings, categories or integers, as text. Empty where it is missing.
SPMAP_PRIVATE_API Names read_as_text(const Field& field);

/// Makes `field` these columns of itself, without names or column data.
void choose_columns(ViewField& field, std::vector<std::int64_t> columns);

}  // namespace spmap::detail
