#include "io/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <chrono>
#include <thread>

#include "core/fail.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {

FileLock::FileLock(const std::filesystem::path& path) : path_(path) {
  do {
    // NFS locks only a file that is open for writing, but a read-only file may be replaced too.
    std::optional<File> writable = File::try_open(path, O_RDWR | O_NONBLOCK, path);
    if (!writable && errno != EACCES) fail_system(path.native(), "lock", errno);
    file_ = writable ? std::move(*writable) : File::open(path, O_RDONLY | O_NONBLOCK);
    identity_ = file_.identity();
    while (flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK && errno != EINTR) fail_system(path.native(), "lock", errno);
      ProgressScope::report({"waiting for another writer", 0, 0});
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  } while (!is_unchanged());
}

// Closing is not enough, since a forked child would keep the lock alive.
FileLock::~FileLock() { flock(file_.descriptor(), LOCK_UN); }

bool FileLock::is_unchanged() const {
  return File::open(path_, O_RDONLY | O_NONBLOCK).identity() == identity_;
}

}  // namespace spmap::detail
