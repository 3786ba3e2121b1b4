#pragma once

// Changing a dataset in a store, where nobody can hold a lock. A writer reads the manifest with its
// version, and replaces it only if it still has that version; otherwise it begins again.
// format/SPEC.md has the rules.

#include <memory>
#include <span>
#include <string>

#include "core/private_api.hpp"
#include "dataset/manifest.hpp"
#include "remote/object_store.hpp"

namespace spmap::detail {

/// Refuses at once what could not be committed. For an append, it returns the dataset as it is now,
/// if there is one. `files` are those that the writer will add.
std::shared_ptr<const Origin> begin_remote_change(const DirectoryLock& lock, NewFiles& files,
                                                  bool append);

/// An error (invalid_argument) unless the store refuses an upload whose condition fails, beside
/// `url`. `action` is what needs that, and `any_size` is for more than a manifest.
SPMAP_PRIVATE_API void require_conditional_writes(ObjectStore& store,
                                                  const std::filesystem::path& name,
                                                  const std::string& url, std::string_view action,
                                                  bool any_size);

/// The shards and side files of a folder without a manifest that no writer has marked as its own,
/// but for `added`. None if a manifest has come meanwhile.
std::vector<std::string> find_remote_strangers(const DirectoryLock& lock,
                                               std::span<const NewShard> added);

void require_uploaded(const DirectoryLock& lock, std::span<const NewShard> files);

/// replace_manifest() for a store.
void replace_remote_manifest(DirectoryLock& lock, const ManifestChange& change);

/// Whether `version` is of the file with this header.
bool has_header(const ObjectVersion& version, const Header& header);

/// Paces the attempts of a writer whose conditional uploads are refused. While the object changes,
/// some writer gets on, so there is no limit; a store that refuses for no such reason is an error.
class ConflictBackOff {
 public:
  explicit ConflictBackOff(std::string url) : url_(std::move(url)) {}

  /// Call it before each further attempt, with the version that the last one was made for.
  void pause(const std::string& tag);

 private:
  std::string url_;
  std::string last_tag_;
  int attempts_ = 0;
  int attempts_at_last_tag_ = 0;
};

/// For an error after which an upload may have taken effect, or may yet.
[[noreturn]] void fail_without_answer(const std::filesystem::path& name, const Error& error);
/// Whether that is so after this error of upload_if().
bool leaves_outcome_open(const Error& error);

}  // namespace spmap::detail
