#include "io/system_calls.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>

#include "core/system_limits.hpp"

namespace spmap::detail {
namespace {

std::atomic<SystemCalls*> replacement_calls = nullptr;

/// Never destroyed, since files may be closed while the process exits.
union RealCalls {
  constexpr RealCalls() : calls() {}
  ~RealCalls() {}  // NOLINT(modernize-use-equals-default): that would delete it.
  SystemCalls calls;
};
constinit RealCalls real;

}  // namespace

int SystemCalls::open(const char* path, int flags, mode_t mode) {
  return ::open(path, flags, mode);
}
int SystemCalls::close(int descriptor) { return ::close(descriptor); }
int SystemCalls::fstat(int descriptor, struct stat* status) { return ::fstat(descriptor, status); }
int SystemCalls::stat(const char* path, struct stat* status) { return ::stat(path, status); }
int SystemCalls::fchmod(int descriptor, mode_t mode) { return ::fchmod(descriptor, mode); }
int SystemCalls::fsync(int descriptor) { return ::fsync(descriptor); }
int SystemCalls::rename(const char* from, const char* to) { return std::rename(from, to); }
int SystemCalls::unlink(const char* path) { return ::unlink(path); }
int SystemCalls::mkdir(const char* path, mode_t mode) { return ::mkdir(path, mode); }
int SystemCalls::rmdir(const char* path) { return ::rmdir(path); }

ssize_t SystemCalls::read(int descriptor, void* data, std::size_t size) {
  return ::read(descriptor, data, size);
}

ssize_t SystemCalls::pread(int descriptor, void* data, std::size_t size, off_t offset) {
  return ::pread(descriptor, data, size, offset);
}

ssize_t SystemCalls::pwrite(int descriptor, const void* data, std::size_t size, off_t offset) {
  return ::pwrite(descriptor, data, size, offset);
}

int SystemCalls::fallocate(int descriptor, off_t offset, off_t size) {
  return ::fallocate(descriptor, 0, offset, size);
}

int SystemCalls::link(const char* from, const char* to) {
  return ::linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW);
}

int SystemCalls::lock(int descriptor, int type, off_t byte) {
  struct flock range {};
  range.l_type = static_cast<decltype(range.l_type)>(type);
  range.l_whence = SEEK_SET;
  range.l_start = byte;
  range.l_len = 1;
  return ::fcntl(descriptor, F_OFD_SETLK, &range);
}

ssize_t SystemCalls::finish_ring_read(void* /*data*/, std::size_t /*size*/, off_t /*offset*/,
                                      int result) {
  if (result >= 0) return result;
  errno = -result;
  return -1;
}

std::uint64_t SystemCalls::recent_available_memory_bytes() {
  using Clock = std::chrono::steady_clock;
  static constinit std::atomic<std::uint64_t> size_bytes = 0;
  static constinit std::atomic<Clock::time_point> expiry{};
  if (const Clock::time_point now = Clock::now(); now >= expiry.load()) {
    size_bytes = available_memory_bytes();
    expiry = now + std::chrono::seconds(1);
  }
  return size_bytes;
}

rusage SystemCalls::thread_usage() noexcept {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

SystemCalls& system_calls() noexcept {
  SystemCalls* replacement = replacement_calls.load(std::memory_order_acquire);
  return replacement != nullptr ? *replacement : real.calls;
}

void replace_system_calls(SystemCalls* replacement) noexcept { replacement_calls = replacement; }

}  // namespace spmap::detail
