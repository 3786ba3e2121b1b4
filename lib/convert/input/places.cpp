#include "convert/input/places.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "convert/format.hpp"
#include "core/fail.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {

std::shared_ptr<ObjectStore> store_for_input(const std::filesystem::path& url) {
  if (RemoteScope::current() != nullptr) return ObjectStore::current(url);
  // A URL that no store has named may hold a password or a signed query.
  const std::string scheme = url.native().substr(0, url.native().find(':'));
  fail(ErrorCode::format,
       "{}:// URLs need the spmap command of the Python package: pip install 'spmap[remote]'",
       scheme);
}

PathKind kind_of_place(const std::filesystem::path& path) {
  return is_url(path) ? store_for_input(path)->kind_of(path) : kind_of(path);
}

PathKind kind_of_guess(const std::filesystem::path& path) {
  if (!is_url(path)) return kind_of(path);
  return store_for_input(path)->has_object(path) ? PathKind::regular : PathKind::missing;
}

std::vector<FolderEntry> entries_of(const std::filesystem::path& folder) {
  if (is_url(folder)) return store_for_input(folder)->list(folder);
  std::vector<FolderEntry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code unreachable;
    const PathKind kind = entry->is_regular_file(unreachable) ? PathKind::regular
                          : entry->is_directory(unreachable)  ? PathKind::directory
                                                              : PathKind::other;
    entries.push_back({entry->path().filename(), kind});
  }
  if (error) fail_system(folder.native(), "list", error.value());
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

std::vector<std::filesystem::path> matches_of(const std::filesystem::path& pattern) {
  if (is_url(pattern)) return in_natural_order(pattern, store_for_input(pattern)->expand(pattern));
  const bool expands = is_glob(pattern) && kind_of(pattern) == PathKind::missing;
  return expands ? expand_glob(pattern) : std::vector{pattern};
}

std::string unquoted_name(const std::string& name) {
  if (!name.starts_with("http://") && !name.starts_with("https://")) return name;
  std::string plain;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const char* const digits = name.data() + i + 1;
    unsigned char byte = 0;
    const bool is_quoted = name[i] == '%' && i + 2 < name.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_quoted ? static_cast<char>(byte) : name[i];
    if (is_quoted) i += 2;
  }
  return plain;
}

// Libraries tidy the paths in their errors, and these must still be known for this folder's.
ScratchFolder::ScratchFolder(const std::filesystem::path& target)
    : path_(std::filesystem::weakly_canonical(
          std::filesystem::absolute(temporary_path_beside(target)))) {
  if (::mkdir(path_.c_str(), S_IRWXU) == 0) return;
  const int error_number = errno;
  fail_system(target.string() + " (temporary folder)", "create", error_number);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace spmap::detail
