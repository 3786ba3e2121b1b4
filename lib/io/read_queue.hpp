#pragma once

// The process's direct reads. One thread of the pool keeps hundreds of them in flight on an
// io_uring, also while their readers do something else. What the ring cannot do, because it is
// forbidden or because a read fails or comes short, threads of the pool do with pread.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "io/sector_memory.hpp"
#include "io/source.hpp"

namespace spmap::detail {

/// Bytes `first` to `end` of a file, and the whole sectors around them that O_DIRECT must read.
struct SectorRange {
  std::uint64_t first;
  std::uint64_t end;

  std::uint64_t offset() const noexcept { return first - first % kSectorBytes; }
  std::uint64_t size_bytes() const noexcept {
    return (end - offset() + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
  }
  /// Whether a read that returned `count` got the bytes. The file may end within the last sector.
  bool is_read_by(std::int64_t count) const noexcept {
    return count >= static_cast<std::int64_t>(end - offset());
  }
};

/// What the queue needs of a file. Safe on any thread.
class DirectFile {
 public:
  virtual ~DirectFile() = default;

  /// Whether O_DIRECT is known not to work.
  virtual bool is_refused() const noexcept = 0;
  /// Opened with O_DIRECT; null if that fails.
  virtual std::shared_ptr<const File> try_open() const noexcept = 0;
  /// Reads the range into its place among `sectors` on this thread, or throws.
  virtual void read_now(SectorRange range, std::byte* sectors) const = 0;
};

/// As Source::start_read(). The read takes its memory only when it begins.
std::shared_ptr<PendingRead> queue_read(std::shared_ptr<const DirectFile> file, SectorRange range,
                                        bool urgent);

}  // namespace spmap::detail
