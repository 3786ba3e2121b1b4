#include "io/directory_lock.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/fail.hpp"
#include "io/system_calls.hpp"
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

void unlock(const File& file, off_t byte) noexcept {
  uninterrupted([&] { return system_calls().lock(file.descriptor(), F_UNLCK, byte); });
}

}  // namespace

DirectoryLock::DirectoryLock(const std::filesystem::path& directory, Purpose purpose)
    : name_(directory), directory_(absolute_path(directory)), owner_(getpid()) {
  try {
    for (int attempts = 0; !try_acquire(purpose); ++attempts) {
      if (attempts == 100) fail_system(name_.native(), "lock", ENOENT);
    }
  } catch (...) {
    release();
    throw;
  }
}

DirectoryLock::~DirectoryLock() { release(); }

bool DirectoryLock::is_owner() const noexcept { return owner_ == getpid(); }

/// False if a writer that gave up removed the directory or the lock file meanwhile.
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
  if (!file && errno == ENOTDIR) {
    throw Error(ErrorCode::io, {.file = name_.string()},
                "it is a file, but shards and appends need a dataset "
                "directory; a file cannot grow, so convert it to a dataset first",
                ENOTDIR);
  }
  if (!file) fail_system(name_.native(), "lock", errno);
  file_ = std::move(*file);
  if (purpose != Purpose::clean) {
    wait_for_lock(F_RDLCK, kWritersByte);
  } else if (!try_lock(F_WRLCK, kWritersByte)) {
    throw Error(ErrorCode::io, {.file = name_.string()},
                "cannot clean: a writer or job is at work there", EBUSY);
  }
  return is_linked_at(file_, path);
}

bool DirectoryLock::try_lock(int type, off_t byte) const {
  if (uninterrupted([&] { return system_calls().lock(file_.descriptor(), type, byte); }) == 0) {
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) fail_system(file_.name(), "lock", errno);
  return false;
}

// It polls, so that the wait can be cancelled.
void DirectoryLock::wait_for_lock(int type, off_t byte) const {
  using std::chrono::microseconds;
  for (microseconds pause(200); !try_lock(type, byte);
       pause = std::min(2 * pause, microseconds(20'000))) {
    ProgressScope::report({"waiting for another writer", 0, 0});
    std::this_thread::sleep_for(pause);
  }
}

void DirectoryLock::exclusively(const std::function<void()>& commit) const {
  wait_for_lock(F_WRLCK, kCommitByte);
  try {
    commit();
  } catch (...) {
    unlock(file_, kCommitByte);
    throw;
  }
  unlock(file_, kCommitByte);
}

void DirectoryLock::note_commit() const {
  try {
    if (!has_had_commit()) file_.write_at(0, std::as_bytes(std::span("\n", 1)));
  } catch (const Error& error) {
    throw Error(error.code(), {.file = name_.string()},
                "it is written, but its lock file is not: " + error.cause(),
                error.system_error_number());
  }
}

bool DirectoryLock::has_had_commit() const { return file_.regular_size().value_or(0) != 0; }

void DirectoryLock::release() noexcept {
  if (!is_owner()) return;
  if (file_.descriptor() >= 0) {
    try {
      std::error_code error;
      std::filesystem::directory_iterator entry(directory_, error);
      const std::filesystem::directory_iterator end;
      const bool only_the_lock = entry != end && ++entry == end;
      if (only_the_lock && try_lock(F_WRLCK, kWritersByte)) try_remove(directory_ / kLockName);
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
