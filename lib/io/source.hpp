#pragma once

// Where the bytes of an spmap file come from. Readers know only this interface, so a new way to
// read is one more Source.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "io/file.hpp"

namespace spmap::detail {

/// Bytes `first` to `end` of a file.
struct ByteRange {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const noexcept { return end - first; }
  bool empty() const noexcept { return first == end; }
  bool contains(ByteRange other) const noexcept { return first <= other.first && other.end <= end; }
  /// The two must overlap.
  ByteRange within(ByteRange other) const noexcept {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
  /// The smallest range that has the bytes of both.
  ByteRange joined(ByteRange other) const noexcept {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(first, other.first), std::max(end, other.end)};
  }
  bool operator==(const ByteRange&) const = default;
};

/// A range that a source is reading into memory of its own. Safe on any thread, but a forked child
/// may only destroy it. Destroying it never waits, and a read that has not begun is then left out.
class PendingRead {
 public:
  virtual ~PendingRead() = default;

  /// The bytes, aligned as they are in the file, and 64 more that may be read. It heeds this
  /// thread's CancelScope, and throws as Source::read() does.
  virtual const std::byte* wait() = 0;
};

/// The bytes of one file. Safe on any thread, and after fork. Ranges must lie within size_bytes().
class Source {
 public:
  /// How a file is to be read.
  struct Access {
    /// Map the file if the system can; otherwise, or if false, use pread.
    bool map = true;
    /// Map a private, writable image if the system allows.
    bool copy_on_write = false;
    /// Whether pread keeps its descriptor for good, and with it the content of a file that is
    /// replaced. Otherwise it may close the file while many are open, and open it again by path.
    bool pinned = true;
    /// Whether the file may go on after the end that its header gives.
    bool allows_tail = false;
    /// Read past the page cache, if the file is not mapped.
    bool direct = false;
  };

  /// Where a file was found.
  struct Location {
    std::filesystem::path path;
    FileIdentity identity;
  };

  struct Read {
    std::uint64_t offset;
    std::span<std::byte> into;
  };

  enum class Hint : std::uint8_t {
    will_need,  ///< Start reading the range from the disk, without waiting for it.
    map_now,    ///< Wait for the range, and spare its readers the page faults.
    release,    ///< Unmap the range and its surroundings.
    evict,      ///< Release the range, and drop its whole pages from the page cache.
  };

  virtual ~Source() = default;

  /// The path as it was given, for errors.
  const std::string& name() const noexcept { return name_; }
  std::uint64_t size_bytes() const noexcept { return size_bytes_; }

  /// Fills every buffer, in any order, or throws an error that names the file.
  virtual void read(std::span<const Read> reads) const = 0;
  void read(std::uint64_t offset, std::span<std::byte> into) const {
    const Read only{offset, into};
    read({&only, 1});
  }

  /// Advice on bytes `first` to `end`, which a source may ignore.
  virtual void hint(Hint /*hint*/, std::uint64_t /*first*/, std::uint64_t /*end*/) const {}

  /// Whether no cache of the system stands behind it, so that every read is slow. Readers then
  /// start_read() what they will need instead of giving hints, and keep what they need often.
  virtual bool is_uncached() const noexcept { return false; }
  /// Only for an uncached source. `range` lies in `block`. An `urgent` read goes before those that
  /// have not begun. The source must live while the bytes are used.
  virtual std::shared_ptr<PendingRead> start_read(ByteRange /*range*/, ByteRange /*block*/,
                                                  bool /*urgent*/) const {
    return nullptr;
  }
  /// Whether a reader may take this much more than it needs, to save later reads.
  virtual bool may_read_spare(std::uint64_t /*size_bytes*/) const noexcept { return true; }

  /// Whether it reads from a store. It is then uncached, and a read may take a hundred times as
  /// long as a disk's.
  virtual bool is_remote() const noexcept { return false; }
  /// Says that the bytes of these ranges have failed a checksum. True if reading them again may
  /// help: a remote source then fetches them anew, unless it has just done so. An error (corrupt)
  /// if the reason is that the file was replaced.
  virtual bool distrust(std::span<const ByteRange> /*ranges*/) const { return false; }
  /// Only for a remote source: the same file, as the store has it now.
  virtual std::shared_ptr<const Source> without_cache() const { return nullptr; }

  /// Null unless it reads a file through the page cache.
  virtual const Location* location() const noexcept { return nullptr; }

  /// All the bytes in memory, if the source offers that; otherwise null.
  virtual const std::byte* mapping() const noexcept { return nullptr; }
  /// Whether the mapping is a private image that may be changed.
  virtual bool is_writable() const noexcept { return false; }

 protected:
  Source(std::string name, std::uint64_t size_bytes)
      : name_(std::move(name)), size_bytes_(size_bytes) {}

 private:
  std::string name_;
  std::uint64_t size_bytes_;
};

/// Opens a regular file, which errors call `name`. Before it is mapped, `read_head` may read from
/// it with pread: a first page fault would fetch far more than a header.
std::shared_ptr<const Source> open_source(const std::filesystem::path& path, std::string name,
                                          const Source::Access& access,
                                          const std::function<void(const Source&)>& read_head);

/// An uncached source for the file of `cached`, which must have a location. It reads through
/// `cached` whenever O_DIRECT fails, or the path no longer leads to that file. If that is so from
/// the start and `or_null` is set, the result is null.
std::shared_ptr<const Source> direct_source(std::shared_ptr<const Source> cached, bool pinned,
                                            bool or_null);

/// Borrows `bytes`, and keeps `owner` alive.
std::shared_ptr<const Source> buffer_source(std::span<const std::byte> bytes,
                                            std::shared_ptr<const void> owner,
                                            std::string name = "<buffer>");

/// A count that grows whenever this thread reads from a disk, waits for a page, or sleeps in a
/// source's read. (`mincore` would call every page resident for a user who cannot write the file.)
std::uint64_t thread_disk_activity() noexcept;

}  // namespace spmap::detail
