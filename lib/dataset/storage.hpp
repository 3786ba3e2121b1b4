#pragma once

// What the command shows of a dataset's files, beyond Dataset::shards().

#include <string_view>
#include <vector>

#include "spmap/dataset.hpp"

namespace spmap::detail {

/// What updates have written beside the shards. It opens none of them.
SPMAP_PRIVATE_API std::vector<ShardInfo> side_files_of(const Dataset& data);
/// The features of format/SPEC.md that a reader needs for this data.
SPMAP_PRIVATE_API std::vector<std::string_view> required_features_of(const Dataset& data);

}  // namespace spmap::detail
