#include "io/directory_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "core/fail.hpp"
#include "io/access.hpp"
#include "io/pending_file.hpp"
#include "io/system_calls.hpp"
#include "remote/object_store.hpp"
#include "remote/scope.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

// Every writer shares a lock on the first byte, which `clean` needs alone. A commit locks the
// second.
constexpr off_t kWritersByte = 0;
constexpr off_t kCommitByte = 1;

/// Whether `path` still leads to `file`: a writer that gave up may have removed it.
bool is_linked_at(const File& file, const std::filesystem::path& path) {
  struct stat opened {};
  struct stat named {};
  if (uninterrupted([&] { return system_calls().fstat(file.descriptor(), &opened); }) != 0 ||
      uninterrupted([&] { return system_calls().stat(path.c_str(), &named); }) != 0) {
    if (errno == ENOENT || errno == ESTALE) return false;
    fail_system(file.name(), "inspect", errno);
  }
  return opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

bool try_lock(const File& file, int type, off_t byte) {
  if (uninterrupted([&] { return system_calls().lock(file.descriptor(), type, byte); }) == 0) {
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) fail_system(file.name(), "lock", errno);
  return false;
}

void pause_for_other_writer(std::chrono::microseconds pause) {
  ProgressScope::report({"waiting for another writer", 0, 0});
  std::this_thread::sleep_for(pause);
}

bool is_held_by_others(const File& file, off_t byte) {
  struct flock range = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
  if (fcntl(file.descriptor(), F_OFD_GETLK, &range) != 0) fail_system(file.name(), "lock", errno);
  return range.l_type != F_UNLCK;
}

bool is_own(const File& file) {
  struct stat status {};
  return fstat(file.descriptor(), &status) == 0 && status.st_uid == geteuid();
}

[[noreturn]] void refuse_to_clean(const std::filesystem::path& name) {
  throw Error(ErrorCode::io, {.file = name.string()},
              "cannot clean: a writer or job is at work there", EBUSY);
}

// It polls, so that the wait can be cancelled.
void wait_for_lock(const File& file, int type, off_t byte) {
  using std::chrono::microseconds;
  for (microseconds pause(200); !try_lock(file, type, byte);
       pause = std::min(2 * pause, microseconds(20'000))) {
    pause_for_other_writer(pause);
  }
}

void unlock(const File& file, off_t byte) noexcept {
  uninterrupted([&] { return system_calls().lock(file.descriptor(), F_UNLCK, byte); });
}

}  // namespace

void refuse_file_as_directory(const std::filesystem::path& name) {
  throw Error(ErrorCode::io, {.file = name.string()},
              "it is a file, but shards and appends need a dataset "
              "directory; a file cannot grow, so convert it to a dataset first, with --shard-size",
              ENOTDIR);
}

DirectoryLock::DirectoryLock(const std::filesystem::path& directory, Purpose purpose)
    : name_(directory), directory_(absolute_path(directory)), owner_(getpid()) {
  if (is_url(directory)) {
    store_ = ObjectStore::current(directory);
    return;
  }
  refuse_url(directory);
  try {
    acquire(purpose);
  } catch (...) {
    release();
    throw;
  }
}

DirectoryLock::~DirectoryLock() { release(); }

bool DirectoryLock::is_owner() const noexcept { return owner_ == getpid(); }

void DirectoryLock::acquire(Purpose purpose) {
  for (int attempts = 0; !try_acquire(purpose); ++attempts) {
    if (attempts == 100) fail_system(name_.native(), "lock", ENOENT);
  }
}

/// False if the directory or the lock file was removed or replaced meanwhile.
bool DirectoryLock::try_acquire(Purpose purpose) {
  if (purpose == Purpose::create) {
    if (uninterrupted([&] { return system_calls().mkdir(directory_.c_str(), 0777); }) == 0) {
      made_directory_ = true;
    } else if (errno != EEXIST) {
      fail_system(name_.native(), "create", errno);
    }
  }
  const std::filesystem::path path = directory_ / kLockName;
  std::optional<File> file = File::try_open(path, O_RDWR | O_CREAT, (name_ / kLockName).string());
  if (!file && errno == ENOENT && purpose == Purpose::create) return false;
  if (!file && errno == EACCES && kind_of(path) == PathKind::regular) {
    replace_unwritable_file(purpose);
    return false;
  }
  if (!file && errno == ENOTDIR) refuse_file_as_directory(name_);
  if (!file) fail_system(name_.native(), "lock", errno);
  file_ = std::move(*file);
  if (is_own(file_) && file_.regular_size() == 0U) share_with_writers_of(directory_, file_);
  if (purpose != Purpose::clean) {
    wait_for_lock(file_, F_RDLCK, kWritersByte);
  } else if (!try_lock(file_, F_WRLCK, kWritersByte)) {
    refuse_to_clean(name_);
  }
  return is_linked_at(file_, path);
}

// Locking takes the right to write to the file, which another user's umask may have withheld.
// Whoever may write in the directory puts a copy in its place, and shares that. Writers that hold
// the old file move to the new one before they commit.
void DirectoryLock::replace_unwritable_file(Purpose purpose) const {
  const std::filesystem::path path = directory_ / kLockName;
  const std::string name = (name_ / kLockName).string();
  const std::optional<File> folder = File::try_open(directory_, O_RDONLY | O_DIRECTORY, name);
  const std::optional<File> old = File::try_open(path, O_RDONLY, name);
  if (!folder || !old || is_own(*old) ||
      faccessat(AT_FDCWD, directory_.c_str(), W_OK, AT_EACCESS) != 0) {
    fail_system(name_.native(), "lock", EACCES);
  }
  // Neither another replacement, nor `clean`, nor a commit may be under way.
  uninterrupted([&] { return flock(folder->descriptor(), LOCK_EX); });
  wait_for_lock(*old, F_RDLCK, kWritersByte);
  // Nor may a writer be at work, whose shards `clean` would then take for leftovers.
  for (;; unlock(*old, kCommitByte), pause_for_other_writer(std::chrono::milliseconds(20))) {
    wait_for_lock(*old, F_RDLCK, kCommitByte);
    if (!is_held_by_others(*old, kWritersByte)) break;
    if (purpose == Purpose::clean) refuse_to_clean(name_);
  }
  if (!is_linked_at(*old, path)) return;
  std::vector<std::byte> content(old->regular_size().value_or(0));
  old->read_at(0, content);
  PendingFile copy(path, name);
  copy.file().write_at(0, content);
  share_with_writers_of(directory_, copy.file());
  copy.publish(true);
}

void DirectoryLock::exclusively(const std::function<void()>& commit) {
  if (store_) return commit();
  for (;;) {
    wait_for_lock(file_, F_WRLCK, kCommitByte);
    bool is_current = false;
    try {
      is_current = is_linked_at(file_, directory_ / kLockName);
      if (is_current) commit();
    } catch (...) {
      unlock(file_, kCommitByte);
      throw;
    }
    unlock(file_, kCommitByte);
    if (is_current) return;
    unlock(file_, kWritersByte);
    acquire(Purpose::write);
  }
}

void DirectoryLock::release() noexcept {
  if (!is_owner()) return;
  if (file_.descriptor() >= 0) {
    try {
      std::error_code error;
      std::filesystem::directory_iterator entry(directory_, error);
      const std::filesystem::directory_iterator end;
      const bool only_the_lock = entry != end && ++entry == end;
      if (only_the_lock && try_lock(file_, F_WRLCK, kWritersByte))
        try_remove(directory_ / kLockName);
    } catch (const std::exception&) {
      made_directory_ = false;
    }
    // Closing is not enough, since a forked child would keep the lock alive.
    unlock(file_, kWritersByte);
    file_ = File();
  }
  if (made_directory_) uninterrupted([&] { return system_calls().rmdir(directory_.c_str()); });
}

}  // namespace spmap::detail
