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

}  // namespace spmap::detail
