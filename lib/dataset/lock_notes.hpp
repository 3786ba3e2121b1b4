#pragma once

// What a dataset's writers note in its lock file: that there has been a commit, and which shards
// they made or retired. A name alone proves nothing, since people copy shards and restore old
// manifests. So `clean` removes only the shards that are noted here. The notes are not synced, and
// never outweigh the manifest: what that lists is kept.

#include <filesystem>
#include <set>
#include <span>
#include <string>

#include "io/file.hpp"

namespace spmap::detail {

struct LockNotes {
  bool has_had_commit = false;
  /// Shards that were written here and never committed, or that a commit has replaced.
  std::set<std::string> unused{};

  static LockNotes read(const File& lock_file);
  /// Empty if the directory has no lock file that this process may read.
  static LockNotes read_in(const std::filesystem::path& directory);
};

// Call these while no other writer can.

/// Before the shards get their names, or the manifest drops them.
void note_unused(const File& lock_file, std::span<const std::string> names);
/// After the shards were committed or removed.
void forget_unused(const File& lock_file, std::span<const std::string> names);
void note_commit(const File& lock_file);

}  // namespace spmap::detail
