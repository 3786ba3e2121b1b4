#pragma once

// How the processes that change one dataset directory take turns. Any number may write shards at
// once, one at a time commits, and `clean` runs only while there is no other. Readers take no lock.
// A folder in a store has no locks; its writers commit as dataset/remote_commit.hpp says.

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "io/file.hpp"

namespace spmap::detail {

class ObjectStore;

inline constexpr const char* kLockName = "LOCK";

[[noreturn]] void refuse_file_as_directory(const std::filesystem::path& name);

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

  /// Null for a local directory.
  ObjectStore* store() const noexcept { return store_.get(); }
  /// Whether a manifest was sent to the store, which may have taken it or may yet. The files that
  /// it lists must then stay.
  bool may_have_committed() const noexcept { return may_have_committed_; }
  void set_may_have_committed(bool may) noexcept { may_have_committed_ = may; }

  /// Runs `commit` while no other writer commits. In a store, it just runs it.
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
  std::shared_ptr<ObjectStore> store_;
  bool may_have_committed_ = false;
};

}  // namespace spmap::detail
