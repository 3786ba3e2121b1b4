#pragma once

#include <filesystem>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// The array of an .npy file as it is, dense or as strings, where convert() would make it sparse.
/// It waits in a file without a name in the directory `scratch`.
SPMAP_PRIVATE_API Field read_npy_field(const std::filesystem::path& path,
                                       const std::filesystem::path& scratch);

}  // namespace spmap::detail
