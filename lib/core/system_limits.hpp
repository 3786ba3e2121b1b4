#pragma once

// What the machine, and the cgroups that hold this process, allow it to use. In each function,
// `root` holds proc/ and sys/.

#include <cstdint>
#include <filesystem>

namespace spmap::detail {

/// The bytes that the page cache could hold for this process: the least of the machine's available
/// memory and the room under each cgroup limit (v1 or v2), counting cached files as room. 0 if
/// nothing is known.
std::uint64_t available_memory_bytes(const std::filesystem::path& root = "/");

/// The tightest CPU quota of the cgroups (v1 or v2), in cores and rounded up. 0 if there is none.
int cpu_quota_cores(const std::filesystem::path& root = "/");

}  // namespace spmap::detail
