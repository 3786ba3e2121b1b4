#pragma once

// A dataset directory holds shards that never change, and a manifest that lists them. Replacing the
// manifest is the one step that changes the dataset. Here are the names of the shards, the rule by
// which their fields combine, and that step.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/lock_notes.hpp"
#include "io/directory_lock.hpp"
#include "layout/metadata.hpp"
#include "read/file_reader.hpp"

namespace spmap::detail {

inline constexpr const char* kManifestName = "MANIFEST";

/// Null if `directory` has none. Messages call the directory `name`.
std::shared_ptr<const FileReader> open_manifest(const std::filesystem::path& directory,
                                                const std::filesystem::path& name,
                                                const Source::Access& access);

/// Widens `field` so that it holds the samples of `other` too. An error (invalid_argument) unless
/// they are the same but for a width that was left open. With `appending`, an open `field` takes
/// any width.
void merge_field(FieldInfo& field, const FieldInfo& other, bool appending);
/// merge_field() for each field, matched by name.
void merge_fields(std::vector<FieldInfo>& fields, const std::vector<FieldInfo>& others,
                  bool appending);

/// A shard that is in the directory, but not yet in its manifest.
struct NewShard {
  std::string name;
  Header header;
  Metadata metadata;
};

/// One all-or-nothing change to a dataset.
struct DatasetChange {
  bool append = false;
  bool sync = true;
  std::vector<NewShard> shards{};
  std::string attributes{};
  /// In the order of the first shard's fields, or empty.
  std::vector<FieldNames> names{};
  /// Set once the manifest is replaced, which it may be although commit_change() fails after.
  bool committed = false;
  /// If set, it is asked about the dataset's names of each field that differ from `names`. If it
  /// returns true for all of them, commit_change() returns without a commit.
  std::function<bool(std::size_t field, const FieldNames& current)> can_renumber{};
};

/// Null for a new dataset, and an error (corrupt) for shards that have lost their manifest, unless
/// they are among `added`. Call it exclusively().
std::shared_ptr<const FileReader> open_manifest_to_append(const DirectoryLock& lock,
                                                          std::span<const NewShard> added = {});

/// Replaces the manifest, while no other writer commits. Unless `change.committed` is set, a
/// failure leaves the dataset as it was, and the new shards are the caller's to remove.
void commit_change(DirectoryLock& lock, DatasetChange& change);

/// "000012-89abcdef01234567.spmap". The digest keeps a name from ever meaning other content, and
/// `attempt` tells equal shards apart.
std::string shard_name(std::optional<std::int64_t> job_part, std::size_t number,
                       const Digest& digest, int attempt);

/// The files in a directory that have spmap's names, but that its manifest does not list.
struct UnlistedFiles {
  /// Temporary files, and the shards that are noted as unused.
  std::vector<std::string> leftovers;
  /// Other shards, which may be somebody's only copy.
  std::vector<std::string> strangers;
};

UnlistedFiles find_unlisted(const std::filesystem::path& directory, const Metadata& manifest,
                            const LockNotes& notes);

}  // namespace spmap::detail
