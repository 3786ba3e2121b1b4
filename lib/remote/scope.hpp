#pragma once

// How a store reaches the calls that take only a path, such as save() and convert(). The binding
// opens a scope around them.

#include <filesystem>

#include "core/private_api.hpp"
#include "spmap/store.hpp"

namespace spmap::detail {

/// Whether `path` starts with a scheme and "://".
SPMAP_PRIVATE_API bool is_url(const std::filesystem::path& path) noexcept;

/// `own` if that has a store, or else this thread's scope. Null if neither has, or `path` is no
/// URL.
const RemoteOptions* remote_options_for(const std::filesystem::path& path,
                                        const RemoteOptions& own) noexcept;

/// While it lives, its options serve each URL for which a call on this thread has no store of its
/// own. What such a call returns keeps the store. Scopes nest, and the innermost one is used.
class SPMAP_PRIVATE_API RemoteScope {
 public:
  explicit RemoteScope(RemoteOptions options);
  ~RemoteScope();
  RemoteScope(const RemoteScope&) = delete;
  RemoteScope& operator=(const RemoteScope&) = delete;

  /// Null outside of a scope.
  static const RemoteOptions* current() noexcept;

 private:
  RemoteOptions options_;
  const RemoteOptions* outer_;
};

}  // namespace spmap::detail
