#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "convert/driver/conversion.hpp"

namespace spmap::detail {

/// Sets the conversion's format and extra importer, from options.format or the inputs' content.
void detect_format(Conversion& conversion);

bool is_dataset_directory(const std::filesystem::path& path);

}  // namespace spmap::detail
