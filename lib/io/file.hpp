#pragma once

// Open files, paths and globs. The calls on files go through system_calls.hpp, and a failure is an
// Error with the path and the errno.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/private_api.hpp"

namespace spmap::detail {

/// Tells a file from any other that its path may lead to later.
struct FileIdentity {
  std::uint64_t device;
  std::uint64_t inode;
  std::uint64_t size_bytes;
  std::int64_t modified_seconds;
  std::int64_t modified_nanoseconds;

  bool operator==(const FileIdentity&) const = default;
};

/// An open descriptor. Calls retry after EINTR and short transfers, and errors name the file.
class SPMAP_PRIVATE_API File {
 public:
  File() = default;
  /// Takes over `descriptor`. `name` is the file in its errors, and is not escaped.
  File(int descriptor, std::string name) noexcept;
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  /// O_CLOEXEC is added to `flags`.
  static File open(const std::filesystem::path& path, int flags);
  /// As open(), but on failure it is empty and errno tells why.
  static std::optional<File> try_open(const std::filesystem::path& path, int flags,
                                      std::string name, unsigned mode = 0666);

  int descriptor() const noexcept { return descriptor_; }
  const std::string& name() const noexcept { return name_; }
  /// Both are empty unless it is a regular file.
  std::optional<FileIdentity> identity() const;
  std::optional<std::uint64_t> regular_size() const;

  /// Reads from the current position, pipes too. Less than asked for may come; 0 is the end. It
  /// heeds this thread's CancelScope, also while it waits.
  std::size_t read_some(std::span<std::byte> into) const;
  /// Fills `into`. A file that ends too early is an error (corrupt).
  void read_at(std::uint64_t offset, std::span<std::byte> into) const;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// A hint: the disk may start on these bytes now, so that sync() has less to wait for.
  void start_sync(std::uint64_t offset, std::uint64_t size_bytes) const noexcept;
  void sync() const;
  /// Reports the write errors that some file systems hold back until now.
  void close();

 private:
  int descriptor_ = -1;
  std::string name_;
};

/// A way to a directory that lasts when the directory is renamed, or a link to it is switched.
class DirectoryAnchor {
 public:
  explicit DirectoryAnchor(const std::filesystem::path& directory);
  ~DirectoryAnchor();
  DirectoryAnchor(const DirectoryAnchor&) = delete;
  DirectoryAnchor& operator=(const DirectoryAnchor&) = delete;

  /// It leads through a descriptor. Without /proc, or once an eighth of the process's descriptors
  /// serve as anchors, it is only the directory's path without links.
  const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::optional<File> held_;
  std::filesystem::path path_;
};

enum class PathKind { missing, directory, regular, other };
SPMAP_PRIVATE_API PathKind kind_of(const std::filesystem::path& path);

/// `path` from the root, so that it outlasts a change of the working directory. A URL stays as it
/// is.
std::filesystem::path absolute_path(const std::filesystem::path& path);
/// As absolute_path(), and without links, so that it also outlasts a switch of those.
std::filesystem::path real_path(const std::filesystem::path& path);
/// An error (invalid_argument) if a new `path` starts as a URL does, and would make a folder "s3:".
SPMAP_PRIVATE_API void refuse_url(const std::filesystem::path& path);
/// The directory that holds `path`; "." for a bare name.
SPMAP_PRIVATE_API std::filesystem::path directory_of(const std::filesystem::path& path);
void sync_directory(const std::filesystem::path& directory);
/// The names in a directory, sorted.
std::vector<std::string> list_directory(const std::filesystem::path& directory);
/// For cleaning up: it never throws. False, with errno set, if the file is still there.
SPMAP_PRIVATE_API bool try_remove(const std::filesystem::path& path) noexcept;

SPMAP_PRIVATE_API bool is_glob(const std::filesystem::path& path);
/// The matches in natural order: part-2 before part-10. None is an error (io, ENOENT).
SPMAP_PRIVATE_API std::vector<std::filesystem::path> expand_glob(
    const std::filesystem::path& pattern);
/// The same for matches that were found elsewhere.
SPMAP_PRIVATE_API std::vector<std::filesystem::path> in_natural_order(
    const std::filesystem::path& pattern, const std::vector<std::string>& matches);

}  // namespace spmap::detail
