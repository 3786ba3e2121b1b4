#pragma once

#include <vector>

#include "core/private_api.hpp"
#include "dataset/view.hpp"

namespace spmap::detail {

/// The parts, with the same fields in each: columns and categories are matched by name, types are
/// promoted, and a field that a part lacks is filled in.
std::vector<View> align_parts(std::vector<Dataset> parts, const ConcatenateOptions& options);

/// A field of the view in which every sample is the one sample of `filler`.
ViewField constant_field(const View& view, FieldSchema schema, Tensor filler);

/// Whether the parts have no columns in common for an obsp or obsm of this name. Those of an obsp
/// are the samples of its own part. Those of an obsm may differ in number, and have no names.
SPMAP_PRIVATE_API bool is_left_out_by_aligning(const std::string& name,
                                               const std::vector<Dataset>& parts);

}  // namespace spmap::detail
