#pragma once

// Looking for inputs, on the local disk and at URLs alike. A format asks these functions, and opens
// what it finds as an Input, so it need not know which of the two a path is.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/private_api.hpp"
#include "remote/object_store.hpp"

namespace spmap::detail {

/// This thread's store. Without one, the error says what reads URLs.
SPMAP_PRIVATE_API std::shared_ptr<ObjectStore> store_for_input(const std::filesystem::path& url);

SPMAP_PRIVATE_API PathKind kind_of_place(const std::filesystem::path& path);
/// For a name that is only a guess, such as that of a side file. At a URL it is regular or missing.
SPMAP_PRIVATE_API PathKind kind_of_guess(const std::filesystem::path& path);
/// The names and kinds of what lies in a folder, sorted by name. Links are followed.
std::vector<FolderEntry> entries_of(const std::filesystem::path& folder);
/// The matches of a glob in natural order; for any other path, the path.
std::vector<std::filesystem::path> matches_of(const std::filesystem::path& pattern);
/// `name` without the %20 and the like of an HTTP URL.
std::string unquoted_name(const std::string& name);

/// A folder beside `target` that only this user can enter. It is removed with all that it holds.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& target);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace spmap::detail
