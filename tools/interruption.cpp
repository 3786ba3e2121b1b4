#include "interruption.hpp"

#include <atomic>
#include <cstdint>
#include <ctime>

namespace spmap::cli {
namespace {

constexpr int kPatienceMs = 1000;

std::atomic<bool> interrupted = false;
std::atomic<int> caught_signal = 0;
std::atomic<std::int64_t> caught_at_ms = 0;

void on_signal(int signal) {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  const std::int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (caught_signal == 0) {
    caught_at_ms = now_ms;
    caught_signal = signal;
    interrupted = true;
  } else if (now_ms - caught_at_ms >= kPatienceMs) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

SignalScope::SignalScope(int signal, void (*handler)(int)) : signal_(signal) {
  ::sigaction(signal, nullptr, &previous_);
  if (previous_.sa_handler == SIG_IGN) return;
  struct sigaction action {};
  action.sa_handler = handler;
  ::sigaction(signal, &action, nullptr);
}

SignalScope::~SignalScope() { ::sigaction(signal_, &previous_, nullptr); }

Interruption::Interruption() : cancel_(interrupted) {
  scopes_[0].emplace(SIGINT, on_signal);
  scopes_[1].emplace(SIGTERM, on_signal);
  scopes_[2].emplace(SIGHUP, on_signal);
}

Interruption::~Interruption() {
  for (auto& scope : scopes_) scope.reset();
  interrupted = false;
  // Dying of the signal, rather than exiting, is what stops a shell's loop.
  if (const int signal = caught_signal.exchange(0)) std::raise(signal);
}

}  // namespace spmap::cli
