#pragma once

// How the processes that change one dataset directory take turns. Any number may write shards at
// once, one at a time commits, and `clean` runs only while there is no other. Readers take no lock.

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>

#include "io/file.hpp"

namespace spmap::detail {

inline constexpr const char* kLockName = "LOCK";

/// A hold on a dataset directory. It uses open-file-description locks: unlike POSIX record locks,
/// they work between threads, and survive the closing of another descriptor.
class DirectoryLock {
 public:
  enum class Purpose {
    create,  ///< Shared; makes the directory if it is missing.
    write,   ///< Shared.
    clean,   ///< Alone, or an error (io, EBUSY).
  };

  DirectoryLock(const std::filesystem::path& directory, Purpose purpose);
  /// If nothing was written and nobody else is at work, it removes what it made.
  ~DirectoryLock();
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;

  /// As an absolute path.
  const std::filesystem::path& directory() const noexcept { return directory_; }
  /// As it was given, for messages.
  const std::filesystem::path& name() const noexcept { return name_; }
  /// False in a forked child, which must leave its parent's files and locks alone.
  bool is_owner() const noexcept;

  /// Runs `commit` while no other writer commits.
  void exclusively(const std::function<void()>& commit);
  /// What writers leave for each other; see dataset/lock_notes.hpp. Use it only exclusively().
  const File& file() const noexcept { return file_; }

 private:
  void acquire(Purpose purpose);
  bool try_acquire(Purpose purpose);
  void replace_unwritable_file(Purpose purpose) const;
  void release() noexcept;

  std::filesystem::path name_;
  std::filesystem::path directory_;
  File file_;
  pid_t owner_;
  bool made_directory_ = false;
};

}  // namespace spmap::detail
