#include "core/system_limits.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spmap::detail {
namespace {

constexpr std::uint64_t kNoMemoryLimit = std::numeric_limits<std::uint64_t>::max();

/// What one version of cgroups calls things.
struct CgroupNames {
  const char* hard_limit;
  /// Beyond it the cache is reclaimed too. The soft limit of version 1 is no such cap: it counts
  /// only while the whole machine is short of memory.
  const char* reclaim_limit;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};

constexpr CgroupNames kCgroupV1{"memory.limit_in_bytes", nullptr, "memory.usage_in_bytes",
                                "total_active_file", "total_inactive_file"};
constexpr CgroupNames kCgroupV2{"memory.max", "memory.high", "memory.current", "active_file",
                                "inactive_file"};

/// Empty if the file is missing or says "max".
std::optional<std::uint64_t> number_in_file(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::uint64_t number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

std::optional<std::uint64_t> number_after_key(const std::filesystem::path& path,
                                              std::string_view key) {
  std::ifstream file(path);
  std::uint64_t number = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> number) return number;
  }
  return std::nullopt;
}

std::uint64_t room_in_cgroup(const std::filesystem::path& group, const CgroupNames& names) {
  const auto limit_in = [&](const char* name) {
    return name == nullptr ? kNoMemoryLimit : number_in_file(group / name).value_or(kNoMemoryLimit);
  };
  const std::uint64_t limit = std::min(limit_in(names.hard_limit), limit_in(names.reclaim_limit));
  if (limit == kNoMemoryLimit) return limit;
  const std::uint64_t usage = number_in_file(group / names.usage).value_or(0);
  const std::uint64_t cache =
      number_after_key(group / "memory.stat", names.active_cache).value_or(0) +
      number_after_key(group / "memory.stat", names.inactive_cache).value_or(0);
  const std::uint64_t held = usage - std::min(usage, cache);
  return limit - std::min(limit, held);
}

struct Cgroup {
  std::filesystem::path folder;
  bool is_version_1;
};

/// The cgroups whose limits of this kind apply: the process's own, and all their ancestors. Some of
/// the folders may be missing, since a container may see its own group as the mount's root.
std::vector<Cgroup> cgroups_for(const std::filesystem::path& root, const std::string& controller) {
  std::vector<Cgroup> groups;
  // Each line is "number:controllers:path", and version 2 lists no controllers.
  std::ifstream lines(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string membership;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, membership)) {
    const bool is_version_1 = !controllers.empty();
    if (is_version_1 &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    groups.push_back({root / "sys/fs/cgroup" / (is_version_1 ? controller : ""), is_version_1});
    for (const std::filesystem::path& part : std::filesystem::path(membership).relative_path()) {
      groups.push_back({groups.back().folder / part, is_version_1});
    }
  }
  return groups;
}

}  // namespace

std::uint64_t available_memory_bytes(const std::filesystem::path& root) {
  const auto available_kib = number_after_key(root / "proc/meminfo", "MemAvailable:");
  std::uint64_t room = available_kib ? *available_kib * 1024 : kNoMemoryLimit;
  for (const auto& [folder, is_version_1] : cgroups_for(root, "memory")) {
    room = std::min(room, room_in_cgroup(folder, is_version_1 ? kCgroupV1 : kCgroupV2));
  }
  return room == kNoMemoryLimit ? 0 : room;
}

int cpu_quota_cores(const std::filesystem::path& root) {
  std::int64_t least = 0;
  for (const auto& [folder, is_version_1] : cgroups_for(root, "cpu")) {
    // Without a quota, version 1 says -1 and version 2 says "max".
    std::int64_t quota_us = 0;
    std::int64_t period_us = 0;
    if (is_version_1) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota_us;
      std::ifstream(folder / "cpu.cfs_period_us") >> period_us;
    } else {
      std::ifstream(folder / "cpu.max") >> quota_us >> period_us;
    }
    if (quota_us <= 0 || period_us <= 0) continue;
    const std::int64_t cores = (quota_us - 1) / period_us + 1;
    least = least == 0 ? cores : std::min(least, cores);
  }
  return static_cast<int>(std::min<std::int64_t>(least, std::numeric_limits<int>::max()));
}

}  // namespace spmap::detail
