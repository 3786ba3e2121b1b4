#pragma once

// How the processes that update one file take turns. Each replaces the file, so one that has waited
// moves on to the file that then has the name. Readers, and writers of a whole new file, take no
// lock.

#include <filesystem>
#include <optional>

#include "io/file.hpp"

namespace spmap::detail {

class FileLock {
 public:
  /// It heeds this thread's CancelScope while it waits.
  explicit FileLock(const std::filesystem::path& path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  /// Whether the path still leads to the file that was locked, and nothing has written to that.
  bool is_unchanged() const;

 private:
  std::filesystem::path path_;
  File file_;
  std::optional<FileIdentity> identity_;
};

}  // namespace spmap::detail
