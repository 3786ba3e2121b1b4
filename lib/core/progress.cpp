// The scopes through which a caller watches and cancels the long calls that its thread makes.

#include "spmap/progress.hpp"

#include <cerrno>
#include <chrono>
#include <utility>

#include "spmap/error.hpp"

namespace spmap {
namespace {

thread_local ProgressScope* innermost_progress = nullptr;
thread_local const CancelScope* innermost_cancel = nullptr;

}  // namespace

ProgressScope::ProgressScope(std::function<void(const Progress&)> callback)
    : callback_(std::move(callback)), outer_(std::exchange(innermost_progress, this)) {}

ProgressScope::~ProgressScope() { innermost_progress = outer_; }

void ProgressScope::report(const Progress& progress) {
  CancelScope::check();
  ProgressScope* scope = innermost_progress;
  if (scope == nullptr || !scope->callback_) return;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  const std::int64_t now_ms = std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
  if (now_ms < scope->next_report_ms_) return;
  scope->next_report_ms_ = now_ms + 50;
  scope->callback_(progress);
}

CancelScope::CancelScope(const std::atomic<bool>& cancelled)
    : cancelled_(cancelled), outer_(std::exchange(innermost_cancel, this)) {}

CancelScope::~CancelScope() { innermost_cancel = outer_; }

void CancelScope::check() {
  for (const CancelScope* scope = innermost_cancel; scope != nullptr; scope = scope->outer_) {
    if (scope->cancelled_) throw Error(ErrorCode::io, "interrupted", ECANCELED);
  }
}

}  // namespace spmap
