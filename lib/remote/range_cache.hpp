#pragma once

// The disk cache of remote files, which the processes of one user share.
//
// A file is cut into segments, and each has a cache file, named by the digest and its number. That
// starts with a table, which has an entry for each page; the pages follow in the order in which
// they came. An entry holds the page's place and a hash of its bytes, so readers take no lock, and
// whatever is torn, damaged or misplaced is just not found. Segments that were used longest ago are
// removed to make room.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "io/file.hpp"
#include "io/source.hpp"
#include "layout/checksum.hpp"

namespace spmap::detail {

inline constexpr std::uint64_t kCachePageBytes = 4096;
/// Also the largest request. A smaller one would cost Python's clients more than its bytes do.
inline constexpr std::uint64_t kSegmentBytes = 4 << 20;

/// The content of a file, wherever it lies.
struct FileContent {
  Digest digest;
  std::uint64_t size_bytes = 0;
};

/// Ranges are whole pages of one segment; a file's last page may be short. Only the constructor
/// throws an Error, since a cache that fails is one that has nothing. Safe on any thread, and after
/// fork.
class RangeCache {
 public:
  /// Makes a folder in `parent`, or in the user's default place, that only this user can enter.
  RangeCache(const std::filesystem::path& parent, std::uint64_t most_bytes);

  /// Whether files of this size would stay in it together.
  bool holds(std::uint64_t size_bytes) const noexcept;
  /// False for a while after a write has failed, as on a full disk.
  bool takes_writes() const noexcept;

  /// From the first page of `range` that it lacks to the last.
  ByteRange missing(const FileContent& file, ByteRange range) const;
  /// Whether it has all of them. If so, they count as used, and the disk starts reading them.
  bool prepare_read(const FileContent& file, ByteRange range) const;
  /// False unless it has all of these bytes, and with `checks_hashes` as they were written.
  bool read(const FileContent& file, std::uint64_t first, std::span<std::byte> into,
            bool checks_hashes) const;
  void write(const FileContent& file, std::uint64_t first, std::span<const std::byte> bytes) const;
  /// Removes the segment with this byte. False if it was not there.
  bool forget(const FileContent& file, std::uint64_t byte) const;

  /// Tells other processes which ranges this one is fetching, so that they wait for the cache
  /// instead. The claims end with the process. Use it on one thread, and not after fork.
  class Claims {
   public:
    explicit Claims(const RangeCache& cache);
    /// False if another has claimed some of the range.
    bool try_claim(const FileContent& file, ByteRange range) const noexcept;
    void release(const FileContent& file, ByteRange range) const noexcept;

   private:
    std::optional<File> locks_;
  };

 private:
  using Clock = std::chrono::steady_clock;

  void make_folder() const;
  std::filesystem::path path_of(const FileContent& file, std::uint64_t byte) const;
  std::optional<File> open_usage() const;
  std::optional<File> grow(const FileContent& file, std::uint64_t byte, std::uint64_t more_bytes,
                           std::uint64_t& old_bytes) const;
  std::uint64_t evict_down_to(std::uint64_t most_bytes) const;

  std::filesystem::path folder_;
  std::uint64_t most_bytes_;
  mutable std::atomic<Clock::time_point> next_write_{};
};

}  // namespace spmap::detail
