#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/private_api.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// What a source field calls each file: its name, or its path if other files have that name too. A
/// file that comes again gets a number.
SPMAP_PRIVATE_API std::vector<std::string> distinct_file_names(
    std::vector<std::filesystem::path> paths);

/// The same samples and fields, with these attributes.
SPMAP_PRIVATE_API Dataset with_attributes(const Dataset& data, std::string attributes);

}  // namespace spmap::detail
