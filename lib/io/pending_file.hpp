#pragma once

// Files that are not yet, or never, meant to be seen: a new file that replaces its target in one
// step, and scratch files. Where the file system allows they have no name, so that even a killed
// process leaves nothing behind. For a target that is a URL they lie in the temporary folder.

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/private_api.hpp"
#include "io/file.hpp"

namespace spmap::detail {

class ObjectStore;

/// A file that appears under its name whole or not at all. Unless published, it leaves nothing.
class SPMAP_PRIVATE_API PendingFile {
 public:
  /// A symbolic link at `target` is followed where the system would, and an existing file's access
  /// is kept. Messages use `name`, if given, in place of the target.
  /// A URL is written through this thread's ObjectStore, and publishing is the upload.
  explicit PendingFile(const std::filesystem::path& target, std::string name = {});
  /// For a file that is never given to publish(). No store is asked about a URL.
  struct Unpublished {};
  PendingFile(Unpublished, const std::filesystem::path& target, std::string name = {});
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  const File& file() const noexcept { return file_; }
  /// A path by which this process can open the file until it is published.
  std::filesystem::path current_path() const;

  /// Replaces the target: fsync, rename, fsync of the directory. Just before the rename it heeds
  /// this thread's CancelScope.
  void publish(bool sync);
  /// Whether the new content is under its name, which it is if only the last fsync failed.
  bool is_published() const noexcept { return published_; }
  /// Publishes under `name` in the target's directory, unless that name is taken. The caller syncs
  /// the file before, and the directory after.
  bool publish_as_new(std::string_view name);

 private:
  bool link_as(const std::filesystem::path& path) const;
  void rename_to(const std::filesystem::path& path);

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty while the file has no name.
  File file_;
  std::shared_ptr<ObjectStore> store_;  // Null for a local target.
  pid_t owner_;                         // A forked child must not remove its parent's file.
  bool published_ = false;
};

/// A file without a name in the directory of `target`, which its errors name.
SPMAP_PRIVATE_API File make_scratch_file(const std::filesystem::path& target);

/// Where the files for a URL wait: $TMPDIR, or /tmp.
SPMAP_PRIVATE_API std::filesystem::path staging_folder();

/// A random name in `directory`, of the kind that is_temporary_name() knows.
SPMAP_PRIVATE_API std::filesystem::path temporary_path(const std::filesystem::path& directory);

/// Whether a killed process may have left `name` behind through this header's functions.
bool is_temporary_name(std::string_view name);

}  // namespace spmap::detail
