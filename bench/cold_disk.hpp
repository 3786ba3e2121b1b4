#pragma once

// What the disk gives to a program that does nothing but read: io_uring with O_DIRECT, into huge
// pages, with the queue always full. Both throw where either is refused.

#include <cstdint>
#include <filesystem>

namespace spmap::bench {

/// Reads `count` random pages of 4 KiB, 256 at a time.
void read_random_pages(const std::filesystem::path& path, std::int64_t count);
/// Reads the file from start to end, 16 reads of 1 MiB at a time.
void read_through_direct(const std::filesystem::path& path);

}  // namespace spmap::bench
