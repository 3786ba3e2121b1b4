#pragma once

// The seam for fault tests: the calls that read or change the file system go through one object,
// which a test replaces to make any of them fail, or to simulate a power cut.

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace spmap::detail {

/// Each method behaves as its POSIX namesake, and on failure returns -1 with errno set.
class SystemCalls {
 public:
  virtual ~SystemCalls() = default;

  virtual int open(const char* path, int flags, mode_t mode);
  virtual int close(int descriptor);
  virtual int fstat(int descriptor, struct stat* status);
  virtual int stat(const char* path, struct stat* status);
  virtual int fchmod(int descriptor, mode_t mode);
  virtual ssize_t read(int descriptor, void* data, std::size_t size);
  virtual ssize_t pread(int descriptor, void* data, std::size_t size, off_t offset);
  virtual ssize_t pwrite(int descriptor, const void* data, std::size_t size, off_t offset);
  /// With the mode 0, which extends the file.
  virtual int fallocate(int descriptor, off_t offset, off_t size);
  virtual int fsync(int descriptor);
  /// Follows a symbolic link in `from`, so that it can name an O_TMPFILE file.
  virtual int link(const char* from, const char* to);
  virtual int rename(const char* from, const char* to);
  virtual int unlink(const char* path);
  virtual int mkdir(const char* path, mode_t mode);
  virtual int rmdir(const char* path);
  /// An open-file-description lock of `type` (F_RDLCK, F_WRLCK, F_UNLCK) on one byte; never waits.
  virtual int lock(int descriptor, int type, off_t byte);

  /// Passes on the `result` of a read that io_uring has made, as pread would return it.
  virtual ssize_t finish_ring_read(void* data, std::size_t size, off_t offset, int result);
  /// available_memory_bytes(), as it was at most a second ago.
  virtual std::uint64_t recent_available_memory_bytes();
  /// What getrusage says of the calling thread.
  virtual rusage thread_usage() noexcept;
};

SystemCalls& system_calls() noexcept;
/// For fault tests only. Null brings back the real calls.
void replace_system_calls(SystemCalls* replacement) noexcept;

/// The result of the first `call()` that no signal interrupts.
template <class Call>
auto uninterrupted(const Call& call) {
  while (true) {
    const auto result = call();
    if (result != -1 || errno != EINTR) return result;
  }
}

}  // namespace spmap::detail
