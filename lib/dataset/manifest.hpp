#pragma once

// A dataset directory holds files that never change, and a manifest that lists them. Replacing the
// manifest is the one step that changes the dataset. Here are that step, and the rule by which the
// fields of shards combine.

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dataset/directory_files.hpp"
#include "dataset/origin.hpp"
#include "io/directory_lock.hpp"
#include "layout/metadata.hpp"
#include "read/file_reader.hpp"

namespace spmap::detail {

class ManifestDraft;

inline constexpr const char* kManifestName = "MANIFEST";

/// Null if `directory` has none. Messages call the directory `name`.
std::shared_ptr<const FileReader> open_manifest(const std::filesystem::path& directory,
                                                const std::filesystem::path& name,
                                                const Source::Access& access);
/// The same in a store. It is held in memory, since the next commit replaces it.
std::shared_ptr<const FileReader> open_manifest(RemoteReader& remote,
                                                const std::filesystem::path& url, bool allows_tail);
/// The dataset as it is now; null if the directory has no manifest.
std::shared_ptr<const Origin> open_directory(const DirectoryLock& lock);

/// Widens `field` so that it holds the samples of `other` too. An error (invalid_argument) unless
/// they are the same but for a width that was left open. With `appending`, an open `field` takes
/// any width.
void merge_field(FieldInfo& field, const FieldInfo& other, bool appending);
/// merge_field() for each field, matched by name.
void merge_fields(std::vector<FieldInfo>& fields, const std::vector<FieldInfo>& others,
                  bool appending);

/// A shard, or a side file of values, that is in the directory but not yet in its manifest.
struct NewShard {
  std::string name;
  Header header;
  Metadata metadata;
};

/// One all-or-nothing change to a dataset's samples.
struct DatasetChange {
  bool append = false;
  bool sync = true;
  std::vector<NewShard> shards{};
  std::string attributes{};
  /// In the order of the first shard's fields, or empty.
  std::vector<FieldNames> names{};
  /// When appending, the dataset that the writer found, if any. Samples that bring no names have
  /// been numbered by its names.
  std::shared_ptr<const Origin> began_with{};
  /// Whether the caller has just opened the shards, which spares a store the requests for them.
  bool were_just_read = false;
  /// Set once the manifest is replaced, which it may be although commit_change() fails after.
  bool committed = false;
  /// If set, it is asked about the dataset's names of each field that differ from `names`. If it
  /// returns true for all of them, commit_change() returns without a commit.
  std::function<bool(std::size_t field, const FieldNames& current)> can_renumber{};
};

/// For a directory without a manifest: an error (corrupt) if it has shards that have lost theirs,
/// other than `added`. Call it exclusively().
void refuse_lost_manifest(const DirectoryLock& lock, std::span<const NewShard> added);

/// A file that was removed or replaced since it was written must not enter the manifest.
void require_present(const DirectoryLock& lock, std::span<const NewShard> files);

/// Replaces the manifest, while no other writer commits. Unless `change.committed` is set, a
/// failure leaves the dataset as it was, and the new shards are the caller's to remove. In a store
/// the lock may say otherwise.
void commit_change(DirectoryLock& lock, DatasetChange& change);

struct ManifestChange {
  bool sync = true;
  /// Whether it keeps nothing of the old dataset, which may then be damaged.
  bool replaces = false;
  /// Makes the draft from the dataset as it is while no other writer commits, or returns null for
  /// no commit. In a store it is called again whenever another writer has come first.
  std::function<std::unique_ptr<ManifestDraft>(std::shared_ptr<const Origin> old)> edit;
  /// Runs once the manifest is replaced, even if the rest then fails.
  std::function<void()> on_commit;
};

/// The step that all commits share.
void replace_manifest(DirectoryLock& lock, const ManifestChange& change);

}  // namespace spmap::detail
