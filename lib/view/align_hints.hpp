#pragma once

// What the hints of the parts' fields mean for an aligned concatenation.

#include <string>
#include <vector>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// Gives the field `name` the finest unit of time that it has in any part. A field that changes is
/// copied into memory.
void make_time_units_alike(const std::string& name, std::vector<Dataset>& parts);

/// Makes the nullable integers of the field `name` ragged in all parts, if they are so in one, or
/// if floats would round them. A field that changes is copied into memory.
void keep_nullable_integers_exact(const std::string& name, std::vector<Dataset>& parts);

/// Whether it has categories other than the name that stands in for none.
bool has_real_categories(const Field& field);

/// The hints of `fields` once they are aligned, and have these `categories`.
std::string aligned_hints(std::vector<Field> fields, const std::vector<std::string>& categories);

}  // namespace spmap::detail
