#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "io/file.hpp"
#include "io/shared_descriptor.hpp"

namespace spmap::detail {

/// The bytes of one file: in a buffer, mapped, or behind pread. Once settled, it is safe on any
/// thread.
class Source {
 public:
  /// `name` is for messages. Reads use pread until settle().
  Source(const std::filesystem::path& path, std::string name);
  Source(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  struct Access {
    bool map = true;
    bool copy_on_write = false;
    /// Whether pread holds its descriptor for good; see SharedDescriptor.
    bool pinned = true;
  };
  /// Chooses how a file is read from now on. The header is read before, because a first page fault
  /// would fetch far more than it.
  void settle(const Access& access);

  /// Escaped for messages.
  const std::string& name() const noexcept { return name_; }
  std::uint64_t size_bytes() const noexcept { return size_bytes_; }
  bool is_file() const noexcept { return !path_.empty(); }
  /// Null with pread.
  const std::byte* data() const noexcept { return data_; }
  bool is_writable() const noexcept { return writable_; }

  /// The range must lie within size_bytes().
  void read(std::uint64_t offset, std::span<std::byte> into) const;

  /// Starts reading a range from the disk, without waiting for it.
  void fetch(std::uint64_t offset, std::uint64_t size_bytes) const;
  /// Unmaps a range and its surroundings. With `evict`, its whole pages leave the page cache too.
  void release(std::uint64_t offset, std::uint64_t size_bytes, bool evict) const;

 private:
  std::filesystem::path path_;
  std::string name_;
  std::uint64_t size_bytes_ = 0;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  bool writable_ = false;
  std::optional<File> unsettled_;
  std::optional<SharedDescriptor> descriptor_;
};

/// A count that grows whenever this thread reads from a disk or waits for a page. (`mincore` would
/// call every page resident for a user who cannot write the file.)
std::uint64_t thread_disk_activity() noexcept;

}  // namespace spmap::detail
