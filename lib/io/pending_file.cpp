#include "io/pending_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <random>

#include "core/fail.hpp"
#include "io/access.hpp"
#include "io/system_calls.hpp"
#include "remote/object_store.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = ".spmap-";
constexpr std::string_view kTemporarySuffix = ".tmp";

/// The absolute path that a write to `target` reaches, so that a later chdir does not matter.
fs::path resolve_target(const fs::path& target) {
  if (target.empty()) fail_system("''", "create", ENOENT);
  if (target.native().find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, {.file = target.string()}, "the path has a zero byte");
  }
  if (is_url(target)) return staging_folder() / temporary_path({});
  refuse_url(target);
  std::error_code error;
  fs::path path = fs::absolute(target, error);
  if (error) fail_system(target.native(), "create", error.value());
  for (int links = 0; links < 40; ++links) {
    const fs::path next = fs::read_symlink(path, error);
    if (error) return path;
    path = path.parent_path() / next;
  }
  fail_system(target.native(), "create", ELOOP);
}

/// Other users share the staging folder.
mode_t mode_for(const fs::path& target) { return is_url(target) ? 0600 : 0666; }

/// Empty where the file system has no O_TMPFILE, as on NFS and FUSE.
std::optional<File> try_open_unnamed(const fs::path& directory, const std::string& name,
                                     mode_t mode) {
  std::optional<File> file = File::try_open(directory, O_TMPFILE | O_RDWR, name, mode);
  if (!file && errno != EOPNOTSUPP && errno != EISDIR && errno != EINVAL) {
    fail_system(name, "create", errno);
  }
  return file;
}

File create_new(const fs::path& path, const std::string& name, mode_t mode) {
  std::optional<File> file = File::try_open(path, O_CREAT | O_EXCL | O_RDWR, name, mode);
  if (!file) fail_system(name, "create", errno);
  return std::move(*file);
}

/// Whether there is a file to replace. Anything but a regular file there is an error. The system
/// follows the links of `target` here, so that fs.protected_symlinks applies, and must arrive where
/// resolve_target() did.
bool has_file_to_replace(const fs::path& target, const fs::path& resolved,
                         const std::string& name) {
  const auto status_at = [&](const fs::path& path) -> std::optional<struct stat> {
    struct stat status {};
    if (uninterrupted([&] { return system_calls().stat(path.c_str(), &status); }) == 0)
      return status;
    if (errno != ENOENT) fail_system(name, "create", errno);
    return std::nullopt;
  };
  const auto status = status_at(target);
  if (!status && !resolved.has_filename()) fail_system(name, "create", EISDIR);
  if (status && S_ISDIR(status->st_mode)) fail_system(name, "replace", EISDIR);
  if (status && !S_ISREG(status->st_mode)) {
    throw Error(ErrorCode::io, {.file = name}, "cannot replace: it is not a regular file", EINVAL);
  }
  if (resolved != absolute_path(target) && status.has_value() != status_at(resolved).has_value()) {
    throw Error(ErrorCode::io, {.file = name},
                "cannot replace: it leads to a file without a name; write the bytes of serialize() "
                "to such a file",
                EINVAL);
  }
  return status.has_value();
}

}  // namespace

PendingFile::PendingFile(const fs::path& target, std::string name)
    : PendingFile(Unpublished(), target, std::move(name)) {
  if (!is_url(target)) return;
  store_ = ObjectStore::current(target);
  target_ = target;
  require_place_for_file(*store_, target_);
}

PendingFile::PendingFile(Unpublished /*unused*/, const fs::path& target, std::string name)
    : name_(name.empty() ? target.string() : std::move(name)),
      target_(resolve_target(target)),
      owner_(getpid()) {
  const bool is_staged = is_url(target);
  const bool replaces = !is_staged && has_file_to_replace(target, target_, name_);
  // A full disk is otherwise a riddle.
  const std::string file_name =
      is_staged ? fmt::format("{} (staged in {})", name_, target_.parent_path().native()) : name_;
  // An unnamed file can be given a name only through /proc.
  static const bool has_proc = access("/proc/self/fd", F_OK) == 0;
  std::optional<File> unnamed;
  if (has_proc) unnamed = try_open_unnamed(target_.parent_path(), file_name, mode_for(target));
  if (unnamed) {
    file_ = std::move(*unnamed);
  } else {
    temporary_ = temporary_path(target_.parent_path());
    file_ = create_new(temporary_, file_name, mode_for(target));
  }
  try {
    if (replaces) copy_access(target_, file_);
  } catch (const Error&) {
    if (!temporary_.empty()) try_remove(temporary_);
    throw;
  }
}

PendingFile::~PendingFile() {
  if (!temporary_.empty() && owner_ == getpid()) try_remove(temporary_);
}

fs::path PendingFile::current_path() const {
  if (!temporary_.empty()) return temporary_;
  return fmt::format("/proc/self/fd/{}", file_.descriptor());
}

/// Gives an unnamed file its first name. False if that name is taken.
bool PendingFile::link_as(const fs::path& path) const {
  const fs::path self = current_path();
  if (uninterrupted([&] { return system_calls().link(self.c_str(), path.c_str()); }) == 0) {
    return true;
  }
  if (errno != EEXIST) fail_system(name_, "publish", errno);
  return false;
}

void PendingFile::rename_to(const fs::path& path) {
  file_.close();
  if (uninterrupted([&] { return system_calls().rename(temporary_.c_str(), path.c_str()); }) != 0) {
    fail_system(name_, "publish", errno);
  }
  temporary_.clear();
}

void PendingFile::publish(bool sync) {
  if (store_) {
    publish_object(*store_, current_path(), target_);
    published_ = true;
    return;
  }
  if (sync) file_.sync();
  CancelScope::check();
  // A link cannot replace a file, so an unnamed file then takes a temporary name first.
  if (!temporary_.empty() || !link_as(target_)) {
    while (temporary_.empty()) {
      fs::path candidate = temporary_path(target_.parent_path());
      if (link_as(candidate)) temporary_ = std::move(candidate);
    }
    rename_to(target_);
  }
  published_ = true;
  if (!sync) return;
  try {
    sync_directory(target_.parent_path());
  } catch (const Error& error) {
    throw Error(error.code(), {.file = name_},
                "it is written, but may not survive a power cut: " + error.cause(),
                error.system_error_number());
  }
}

bool PendingFile::publish_as_new(std::string_view name) {
  CancelScope::check();
  const fs::path path = target_.parent_path() / name;
  if (temporary_.empty()) return published_ = link_as(path);
  // Not every file system has hard links, so claim the name with an empty file.
  if (!File::try_open(path, O_CREAT | O_EXCL | O_WRONLY, name_)) {
    if (errno != EEXIST) fail_system(name_, "publish", errno);
    return false;
  }
  try {
    rename_to(path);
  } catch (const Error&) {
    try_remove(path);
    throw;
  }
  return published_ = true;
}

File make_scratch_file(const fs::path& target) {
  const fs::path directory = directory_of(resolve_target(target));
  const std::string name = fmt::format("{} (temporary file{})", target.native(),
                                       is_url(target) ? " in " + directory.native() : "");
  if (std::optional<File> unnamed = try_open_unnamed(directory, name, mode_for(target)))
    return std::move(*unnamed);
  const fs::path path = temporary_path(directory);
  File file = create_new(path, name, mode_for(target));
  if (!try_remove(path)) {
    const int error_number = errno;
    file = File();
    try_remove(path);
    fail_system(name, "create", error_number);
  }
  return file;
}

fs::path staging_folder() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  if (error) fail_system("$TMPDIR", "use the temporary folder", error.value());
  return absolute_path(folder);
}

fs::path temporary_path(const fs::path& directory) {
  std::random_device random;
  return directory /
         fmt::format("{}{:08x}{:08x}{}", kTemporaryPrefix, random(), random(), kTemporarySuffix);
}

bool is_temporary_name(std::string_view name) {
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix);
}

}  // namespace spmap::detail
