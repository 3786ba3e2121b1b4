#pragma once

// The rules of format/SPEC.md for the files that a manifest lists. They are part of
// check_metadata(), and their errors are `corrupt`.

#include "layout/metadata.hpp"

namespace spmap::detail {

/// The schema must be checked already. A file that is no manifest must list none.
void check_listed_files(const Metadata& metadata);

/// Whether a file of `samples` can hold this much of the field.
void check_share(const FieldSchema& schema, const FieldShare& share, std::int64_t samples);

}  // namespace spmap::detail
