#include "io/file.hpp"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>

#include "core/fail.hpp"
#include "io/system_calls.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// `path` with each number padded to one length, so that text order is natural order.
std::string natural_key(const std::string& path) {
  constexpr std::size_t kDigits = 32;
  std::string key;
  for (std::size_t first = 0; first < path.size();) {
    const std::size_t digits =
        std::min(path.find_first_not_of("0123456789", first), path.size()) - first;
    if (digits != 0 && digits < kDigits) key.append(kDigits - digits, '0');
    key.append(path, first, std::max<std::size_t>(digits, 1));
    first += std::max<std::size_t>(digits, 1);
  }
  return key;
}

}  // namespace

File::File(int descriptor, std::string name) noexcept
    : descriptor_(descriptor), name_(std::move(name)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  File old(std::move(*this));
  descriptor_ = std::exchange(other.descriptor_, -1);
  name_ = std::move(other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) system_calls().close(descriptor_);
}

File File::open(const std::filesystem::path& path, int flags) {
  std::optional<File> file = try_open(path, flags, path.string());
  if (!file) fail_system(path.native(), "open", errno);
  return std::move(*file);
}

std::optional<File> File::try_open(const std::filesystem::path& path, int flags, std::string name,
                                   unsigned mode) {
  if (path.native().find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, {.file = path.string()}, "the path has a zero byte");
  }
  const int descriptor =
      uninterrupted([&] { return system_calls().open(path.c_str(), flags | O_CLOEXEC, mode); });
  if (descriptor < 0) return std::nullopt;
  return File(descriptor, std::move(name));
}

std::optional<FileIdentity> File::identity() const {
  struct stat status {};
  if (uninterrupted([&] { return system_calls().fstat(descriptor_, &status); }) != 0) {
    fail_system(name_, "inspect", errno);
  }
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino, static_cast<std::uint64_t>(status.st_size),
                      status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::optional<std::uint64_t> File::regular_size() const {
  const std::optional<FileIdentity> found = identity();
  return found ? std::optional(found->size_bytes) : std::nullopt;
}

std::size_t File::read_some(std::span<std::byte> into) const {
  // A signal may go to another thread, so a blocked read would never notice a cancellation.
  constexpr int kPollMs = 100;
  pollfd input{descriptor_, POLLIN, 0};
  while (uninterrupted([&] { return ::poll(&input, 1, kPollMs); }) == 0) CancelScope::check();
  const ssize_t count =
      uninterrupted([&] { return system_calls().read(descriptor_, into.data(), into.size()); });
  if (count < 0) fail_system(name_, "read", errno);
  // Ctrl-C also ends the program that feeds a pipe, and that must not pass for the end of input.
  CancelScope::check();
  return static_cast<std::size_t>(count);
}

void File::read_at(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = uninterrupted([&] {
      return system_calls().pread(descriptor_, into.data(), into.size(),
                                  static_cast<off_t>(offset));
    });
    if (count < 0) {
      const int error_number = errno;
      fail_system(name_, fmt::format("read at byte {}", offset), error_number);
    }
    if (count == 0) {
      fail(ErrorCode::corrupt, {.file = name_},
           "the file is truncated: it has {} bytes, but a read needs {}",
           regular_size().value_or(offset), offset + into.size());
    }
    offset += static_cast<std::uint64_t>(count);
    into = into.subspan(static_cast<std::size_t>(count));
  }
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted([&] {
      return system_calls().pwrite(descriptor_, bytes.data(), bytes.size(),
                                   static_cast<off_t>(offset));
    });
    if (count <= 0) {
      const int error_number = count == 0 ? ENOSPC : errno;
      fail_system(name_, fmt::format("write at byte {}", offset), error_number);
    }
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void File::start_sync(std::uint64_t offset, std::uint64_t size_bytes) const noexcept {
  sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size_bytes),
                  SYNC_FILE_RANGE_WRITE);
}

void File::sync() const {
  if (uninterrupted([&] { return system_calls().fsync(descriptor_); }) != 0) {
    fail_system(name_, "sync", errno);
  }
}

void File::close() {
  // The descriptor is gone after any result, so EINTR is neither retried nor an error.
  if (system_calls().close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) {
    fail_system(name_, "close", errno);
  }
}

PathKind kind_of(const std::filesystem::path& path) {
  struct stat status {};
  if (uninterrupted([&] { return system_calls().stat(path.c_str(), &status); }) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return PathKind::missing;
    fail_system(path.native(), "inspect", errno);
  }
  if (S_ISDIR(status.st_mode)) return PathKind::directory;
  return S_ISREG(status.st_mode) ? PathKind::regular : PathKind::other;
}

std::filesystem::path absolute_path(const std::filesystem::path& path) {
  if (is_url(path)) return path;
  std::error_code error;
  std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? absolute_path(path) : real;
}

namespace {
std::atomic<rlim_t> held_anchors = 0;
}

DirectoryAnchor::DirectoryAnchor(const std::filesystem::path& directory) {
  static const bool has_proc = access("/proc/self/fd", F_OK) == 0;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (has_proc && held_anchors < limit.rlim_cur / 8) {
    held_ = File::open(directory, O_PATH | O_DIRECTORY);
    ++held_anchors;
  }
  path_ =
      held_ ? fmt::format("/proc/self/fd/{}", held_->descriptor()) : real_path(directory).native();
}

DirectoryAnchor::~DirectoryAnchor() { held_anchors -= held_ ? 1 : 0; }

void refuse_url(const std::filesystem::path& path) {
  const std::string& text = path.native();
  // pathlib makes one slash of the two.
  const std::size_t colon =
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+");
  if (colon < 2 || colon == std::string::npos || text.compare(colon, 2, ":/") != 0) return;
  fail(ErrorCode::invalid_argument, {.file = text},
       "cannot write to a URL that has lost a slash, as in a pathlib.Path; give it as a string. A "
       "local folder of this name needs ./ before it");
}

std::filesystem::path directory_of(const std::filesystem::path& path) {
  const std::filesystem::path named = path.has_filename() ? path : path.parent_path();
  return named.has_parent_path() ? named.parent_path() : ".";
}

void sync_directory(const std::filesystem::path& directory) {
  try {
    File::open(directory, O_RDONLY | O_DIRECTORY).sync();
  } catch (const Error& error) {
    // Some file systems cannot sync a directory, and a drop box cannot be opened.
    if (error.system_error_number() != EINVAL && error.system_error_number() != EACCES) throw;
  }
}

std::vector<std::string> list_directory(const std::filesystem::path& directory) {
  std::vector<std::string> names;
  std::error_code error;
  std::filesystem::directory_iterator entry(directory, error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  if (error) fail_system(directory.native(), "list", error.value());
  std::ranges::sort(names);
  return names;
}

bool try_remove(const std::filesystem::path& path) noexcept {
  return uninterrupted([&] { return system_calls().unlink(path.c_str()); }) == 0 || errno == ENOENT;
}

bool is_glob(const std::filesystem::path& path) {
  return path.native().find_first_of("*?[") != std::string::npos;
}

std::vector<std::filesystem::path> expand_glob(const std::filesystem::path& pattern) {
  // glob() would take it for one level, and leave out files in silence.
  if (std::find(pattern.begin(), pattern.end(), "**") != pattern.end()) {
    fail(ErrorCode::invalid_argument, {.file = pattern.string()},
         "a glob cannot have **; use one * for each level, or a list");
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&found, globfree);
  // A directory that cannot be read must not pass for one without matches.
  const auto stops = [](const char* /*path*/, int error) {
    return error == ENOENT || error == ENOTDIR ? 0 : 1;
  };
  const int result = glob(pattern.c_str(), GLOB_NOSORT, stops, &found);
  if (result != 0 && result != GLOB_NOMATCH)
    fail_system(pattern.native(), "list the matches", result == GLOB_ABORTED ? EACCES : ENOMEM);
  return in_natural_order(pattern, {found.gl_pathv, found.gl_pathv + found.gl_pathc});
}

std::vector<std::filesystem::path> in_natural_order(const std::filesystem::path& pattern,
                                                    const std::vector<std::string>& matches) {
  if (matches.empty()) {
    throw Error(ErrorCode::io, {.file = pattern.string()}, "no such file, and no file matches it",
                ENOENT);
  }
  std::vector<std::pair<std::string, std::string>> keyed;
  keyed.reserve(matches.size());
  for (const std::string& path : matches) keyed.emplace_back(natural_key(path), path);
  std::ranges::sort(keyed);
  std::vector<std::filesystem::path> paths;
  paths.reserve(keyed.size());
  for (const auto& [key, path] : keyed) paths.emplace_back(path);
  return paths;
}

}  // namespace spmap::detail
