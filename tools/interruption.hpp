#pragma once

// What the command does with signals: it lets a write unwind before the process dies of one.

#include <csignal>
#include <optional>

#include "spmap/progress.hpp"

namespace spmap::cli {

/// Handles a signal in another way for as long as it lives. An ignored signal stays ignored, as
/// `nohup` and background jobs expect.
class SignalScope {
 public:
  SignalScope(int signal, void (*handler)(int));
  ~SignalScope();
  SignalScope(const SignalScope&) = delete;
  SignalScope& operator=(const SignalScope&) = delete;

 private:
  int signal_;
  struct sigaction previous_ {};
};

/// While it lives, SIGINT, SIGTERM and SIGHUP cancel the long calls of this thread, so that a
/// writer unwinds and removes its files. The destructor then raises the signal again. Another
/// signal, a second or more after the first, ends the process at once.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

 private:
  CancelScope cancel_;
  std::optional<SignalScope> scopes_[3];
};

}  // namespace spmap::cli
