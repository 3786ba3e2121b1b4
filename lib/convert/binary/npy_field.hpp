#pragma once

#include <filesystem>

#include "core/private_api.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// The array of an .npy file as it is, dense or as strings, where convert() would make it sparse.
/// It waits in a file without a name beside `target`, or in it if that is a directory.
SPMAP_PRIVATE_API Field read_npy_field(const std::filesystem::path& path,
                                       const std::filesystem::path& target);

}  // namespace spmap::detail
