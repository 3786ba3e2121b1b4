#include "support/process.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

namespace spmap::test {
namespace {

void require_success(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

/// Unlike malloc, GCC's sanitizers do not lock their allocator for a fork, so a child hangs if
/// another thread was allocating. The pool's threads end after a second without work, and any that
/// outlast the wait are blocked. So only the ordinary build forks beside threads at work.
[[maybe_unused]] void let_threads_end(std::ptrdiff_t lasting_threads) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) >
             lasting_threads &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

Child::Child(const std::function<void()>& action) {
#if defined(SPMAP_SANITIZE_ADDRESS)
  let_threads_end(1);
#elif defined(SPMAP_SANITIZE_THREAD)
  let_threads_end(2);  // The sanitizer has one of its own.
#endif
  std::fflush(nullptr);
  pid_ = fork();
  require_success(pid_ >= 0, "fork");
  if (pid_ != 0) return;
  try {
    action();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in a child process: " << error.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  if (pid_ > 0) kill();
}

int Child::wait() {
  int status = 0;
  require_success(pid_ > 0 && waitpid(std::exchange(pid_, 0), &status, 0) > 0, "waitpid");
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

int Child::kill() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
  return wait();
}

Signal::Signal() { require_success(pipe(pipe_) == 0, "pipe"); }

Signal::~Signal() {
  close(pipe_[0]);
  close(pipe_[1]);
}

void Signal::send() const { require_success(write(pipe_[1], "!", 1) == 1, "write"); }

void Signal::receive() const {
  constexpr int kPatienceMs = 300'000;
  pollfd readable{pipe_[0], POLLIN, 0};
  if (poll(&readable, 1, kPatienceMs) != 1) throw std::runtime_error("no signal came");
  char byte = 0;
  require_success(read(pipe_[0], &byte, 1) == 1, "read");
}

}  // namespace spmap::test
