#pragma once

// Who may use a new file: those who may use the file that it replaces or joins. The umask and the
// writer's own group would otherwise widen or narrow that.

#include <filesystem>

#include "io/file.hpp"

namespace spmap::detail {

/// Gives `file` the owner, group, permissions and ACL of `model`. An owner or group that this
/// process cannot give it keeps its rights through the ACL. False if `model` is missing.
bool copy_access(const std::filesystem::path& model, const File& file);

/// Lets whoever may write in `directory` read and write `file`, and nobody else write it.
void share_with_writers_of(const std::filesystem::path& directory, const File& file);

}  // namespace spmap::detail
