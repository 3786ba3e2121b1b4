#pragma once

// What the command and the binding need to know of a dataset's files, beyond Dataset::shards().

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/private_api.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

/// A file, directory or buffer that was opened.
struct OriginInfo {
  std::filesystem::path path;  ///< As it was given, or as a glob found it. Empty for a buffer.
  std::string digest;          ///< Of all that it held then; see OpenOptions::digest.
};

/// What another process must open to get the same files.
SPMAP_PRIVATE_API std::vector<OriginInfo> origins_of(const Dataset& data);
/// What updates have written beside the shards. It opens none of them.
SPMAP_PRIVATE_API std::vector<ShardInfo> side_files_of(const Dataset& data);
/// The features of format/SPEC.md that a reader needs for this data.
SPMAP_PRIVATE_API std::vector<std::string_view> required_features_of(const Dataset& data);

}  // namespace spmap::detail
