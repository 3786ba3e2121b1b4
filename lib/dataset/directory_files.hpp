#pragma once

// The shards and side files in a dataset directory: how they are named, who removes them if a write
// fails, and which of them no manifest lists.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/lock_notes.hpp"
#include "io/directory_lock.hpp"
#include "io/pending_file.hpp"
#include "layout/metadata.hpp"

namespace spmap::detail {

/// A name, but for the number that tells equal files apart. The digest in it keeps a name from ever
/// meaning other content.
struct FileName {
  /// "000012-89abcdef01234567.spmap"
  static FileName of_shard(std::optional<std::int64_t> job_part, std::size_t number,
                           const Digest& digest);
  /// "field-89abcdef01234567.side", which a glob for the shards does not match. `content` is a word
  /// in lower case.
  static FileName of_side_file(std::string_view content, const Digest& digest);

  std::string stem;
  std::string_view suffix;
};

/// Whether a FileName could have made `name`.
bool is_listable_name(std::string_view name);
bool is_side_file_name(std::string_view name);
/// The names of a manifest's shards and side files.
std::vector<std::string> listed_names(const Metadata& manifest);

/// Stands for a file of the directory until it has its name.
std::filesystem::path unnamed_file(const DirectoryLock& lock);

/// A file that is being written into the directory. It has the manifest's access.
class PendingListedFile : public PendingFile {
 public:
  explicit PendingListedFile(const DirectoryLock& lock);
};

/// The files that one writer has put into the directory. Unless they are kept, it removes them. In
/// a store their names end in random digits, so that no other writer can make or list the same.
class NewFiles {
 public:
  /// `lock` must outlive it, and it must not be destroyed within exclusively().
  explicit NewFiles(DirectoryLock& lock) : lock_(lock) {}
  ~NewFiles();
  NewFiles(const NewFiles&) = delete;
  NewFiles& operator=(const NewFiles&) = delete;

  /// Gives a complete file its name, which it returns. Call it exclusively().
  std::string add(PendingFile& file, const FileName& name);
  /// Once a manifest lists them, or a job will.
  void keep() noexcept { names_.clear(); }
  void keep_only(std::span<const std::string> listed);

  /// For a folder in a store that has no manifest. Before the first file, it puts a mark there that
  /// tells other writers that these files have not lost one. The mark goes when this object does.
  void mark() noexcept { wants_mark_ = true; }
  /// The same for the files that the workers of a job will add. This mark stays unless keep_job()
  /// is called, since their files do.
  void mark_job();
  void keep_job() noexcept { mark_stays_ = false; }

 private:
  std::string upload(const PendingFile& file, const FileName& name);
  void upload_mark(const std::string& digits);
  void remove_uploads();

  DirectoryLock& lock_;
  std::vector<std::string> names_;
  // The rest is for a store.
  std::string digits_;
  bool wants_mark_ = false;
  bool mark_stays_ = false;
  std::string mark_url_;
};

/// Of the names in a store's folder, those of shards and side files that no writer has marked.
std::vector<std::string> without_marked_files(std::vector<std::string> names);

/// The files in a directory that have spmap's names, but that its manifest does not list.
struct UnlistedFiles {
  /// Temporary files, and the others that are noted as unused.
  std::vector<std::string> leftovers;
  /// The rest, which may be somebody's only copy.
  std::vector<std::string> strangers;
};

UnlistedFiles find_unlisted(const std::filesystem::path& directory, const Metadata& manifest,
                            const LockNotes& notes);

}  // namespace spmap::detail
