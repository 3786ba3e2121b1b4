#pragma once

/// \file
/// Watching and cancelling long calls.

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

#include "spmap/export.hpp"

namespace spmap {

/// How far a long call has come.
struct Progress {
  std::string_view activity;  ///< What it does, such as "writing". Valid during the callback.
  std::uint64_t done = 0;     ///< The work done so far, in a unit of the call's own.
  std::uint64_t total = 0;    ///< All the work, in the same unit; 0 if it is not known.
};

/// While it lives, long calls made on this thread report to `callback`, on this thread, at most
/// 20 times a second. The callback may throw to cancel: the exception leaves the long call, and a
/// cancelled write publishes nothing. Scopes nest, and the innermost one is used.
class SPMAP_API ProgressScope {
 public:
  /// Makes `callback` the one that long calls on this thread report to.
  explicit ProgressScope(std::function<void(const Progress&)> callback);
  ~ProgressScope();
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;

  /// Passes `progress` to this thread's scope, if there is one and a report is due. It throws if
  /// this thread's CancelScope is cancelled.
  static void report(const Progress& progress);

 private:
  std::function<void(const Progress&)> callback_;
  ProgressScope* outer_;
  std::int64_t next_report_ms_ = 0;
};

/// While it lives, long calls made on this thread throw ErrorCode::io with `ECANCELED` soon after
/// `cancelled` becomes true, even while they wait on a silent pipe. A write looks at the flag last
/// before publishing, so input that ends only after the flag is set is never published. Scopes
/// nest, and each of them can cancel.
class SPMAP_API CancelScope {
 public:
  /// Watches `cancelled`, which must outlive the scope. Any thread or a signal handler may set it.
  explicit CancelScope(const std::atomic<bool>& cancelled);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;

  /// Throws ErrorCode::io with `ECANCELED` if one of this thread's scopes is cancelled. Call it in
  /// long loops of your own.
  static void check();

 private:
  const std::atomic<bool>& cancelled_;
  const CancelScope* outer_;
};

}  // namespace spmap
