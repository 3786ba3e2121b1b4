#pragma once

// The memory that direct reads land in.

#include <cstddef>
#include <cstdint>
#include <memory>

namespace spmap::detail {

/// O_DIRECT needs offsets, sizes and addresses that are multiples of this, on nearly every disk.
inline constexpr std::uint64_t kSectorBytes = 4096;

/// Memory for a multiple of kSectorBytes, aligned to that, with 64 more bytes that may be read. A
/// forked child does not have it.
std::shared_ptr<std::byte> allocate_sectors(std::uint64_t size_bytes);

/// While one lives, enough idle memory is kept for two windows of the blocks shuffle. Where reads
/// are copies from the page cache, fresh pages in each epoch would cost more than the reads.
class IdleSectorsKept {
 public:
  IdleSectorsKept() noexcept;
  ~IdleSectorsKept();
  IdleSectorsKept(const IdleSectorsKept&) = delete;
  IdleSectorsKept& operator=(const IdleSectorsKept&) = delete;
};

/// The memory that live buffers keep from being reused, beyond 16 MiB. Small buffers share chunks,
/// so this can be far more than their own size.
std::uint64_t pinned_sector_bytes();

}  // namespace spmap::detail
