#pragma once

/// \file
/// Reading from object storage or a web server. The library speaks no protocol itself: a program
/// gives it a Store, and gets merged and parallel reads, retries, verification and a disk cache.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "spmap/export.hpp"

namespace spmap {

/// Why a store could not read a range.
enum class StoreFailure : std::uint8_t {
  missing,    ///< There is no such object.
  denied,     ///< The store refuses these credentials.
  temporary,  ///< A cut connection, a 503 or a time-out. The library tries again.
  permanent,  ///< Any other failure. The library does not try again.
};

/// A range that the library asks a Store for. Any thread may answer it, but one at a time. No call
/// blocks for long or calls the store, and calls after the first finish() or fail() do nothing.
class SPMAP_API RangeRequest {
 public:
  virtual ~RangeRequest() = default;

  /// The object to read: the path that was opened. For a file of a dataset directory, "/" and its
  /// name follow.
  virtual const std::string& url() const noexcept = 0;
  /// The first byte of the range, from 0.
  virtual std::uint64_t offset() const noexcept = 0;
  /// The length of the range, at least 1. The range may reach past the object's end, or lie wholly
  /// past it.
  virtual std::uint64_t size_bytes() const noexcept = 0;
  /// Whether the library still waits for the range. If not, the store may drop it without an
  /// answer.
  virtual bool is_wanted() const noexcept = 0;

  /// Copies the next bytes of the range. More than size_bytes() in all fail the request, since the
  /// server must have ignored the range.
  virtual void append(std::span<const std::byte> bytes) noexcept = 0;
  /// Ends the request with success. If fewer than size_bytes() were appended, the object ends
  /// there.
  virtual void finish() noexcept = 0;
  /// Ends the request with a failure. `cause` appears in error messages, so it must hold no secret.
  virtual void fail(StoreFailure failure, std::string cause) noexcept = 0;
};

/// Objects whose bytes can be read by range; derive from it to read from your storage. It must be
/// safe on any thread. A program that forks and reads in the child needs a store that works there;
/// the library asks anew for what was under way. URLs appear in messages and in Dataset::shards(),
/// so keep credentials in the store.
class SPMAP_API Store {
 public:
  virtual ~Store() = default;

  /// Starts the request without waiting for it. Hundreds may be under way at once. An exception
  /// counts as a permanent failure.
  virtual void start_read(std::shared_ptr<RangeRequest> request) = 0;
  /// The URLs that a glob matches, in any order. By default a URL is no glob, and matches itself.
  virtual std::vector<std::string> expand(const std::string& url) { return {url}; }
};

/// How open() reads the paths that are URLs, such as `s3://bucket/train`.
struct RemoteOptions {
  /// What fetches the bytes. The open Dataset keeps it alive.
  std::shared_ptr<Store> store{};
  /// The folder of the disk cache, which the processes of one user may share. Default:
  /// `$XDG_CACHE_HOME/spmap`, or `~/.cache/spmap`.
  std::filesystem::path cache_dir{};
  /// The bound on the size of the disk cache; 0 turns it off.
  std::uint64_t cache_size_bytes = 20'000'000'000;
  /// When the store has sent nothing for this long, its requests are made again. The third time,
  /// they fail as ErrorCode::io with `ETIMEDOUT`.
  std::chrono::milliseconds timeout = std::chrono::seconds(15);
};

}  // namespace spmap
