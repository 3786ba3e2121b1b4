#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "spmap/export.hpp"

namespace spmap::detail {

/// What a source field calls each file: its name, or its path if other files have that name too. A
/// file that comes again gets a number.
SPMAP_PRIVATE_API std::vector<std::string> distinct_file_names(
    std::vector<std::filesystem::path> paths);

}  // namespace spmap::detail
