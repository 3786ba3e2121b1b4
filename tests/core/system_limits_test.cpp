#include "core/system_limits.hpp"

#include <gtest/gtest.h>

#include "support/files.hpp"

namespace spmap::test {
namespace {

class AvailableMemory : public testing::Test {
 protected:
  void put(const std::filesystem::path& name, std::string_view text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    write_file(root_ / name, text);
  }
  void SetUp() override { put("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   500 kB\n"); }
  std::uint64_t available() const { return detail::available_memory_bytes(root_.path()); }

  TempDir root_;
};

TEST_F(AvailableMemory, IsTheMachinesWithoutALimit) {
  put("proc/self/cgroup", "0::/job\n");
  put("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(available(), 512'000U);
}

TEST_F(AvailableMemory, IsTheRoomUnderTheTightestVersion2Ancestor) {
  put("proc/self/cgroup", "0::/pod/job\n");
  put("sys/fs/cgroup/pod/job/memory.max", "90000\n");
  put("sys/fs/cgroup/pod/memory.max", "80000\n");
  put("sys/fs/cgroup/pod/memory.high", "70000\n");
  put("sys/fs/cgroup/pod/memory.current", "50000\n");
  put("sys/fs/cgroup/pod/memory.stat", "anon 20000\ninactive_file 10000\nactive_file 20000\n");
  EXPECT_EQ(available(), 50'000U);
}

TEST_F(AvailableMemory, FindsTheVersion1LimitOfAContainerAtTheMountsRoot) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "60000\n");
  put("sys/fs/cgroup/memory/memory.soft_limit_in_bytes", "1000\n");  // No cap.
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "30000\n");
  put("sys/fs/cgroup/memory/memory.stat", "active_file 1\ntotal_active_file 5000\n");
  EXPECT_EQ(available(), 35'000U);
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "70000\n");
  EXPECT_EQ(available(), 0U);
}

TEST_F(AvailableMemory, IsZeroIfUnknownAndKnownOnThisMachine) {
  EXPECT_EQ(detail::available_memory_bytes(root_ / "nothing"), 0U);
  EXPECT_GT(detail::available_memory_bytes(), 0U);
}

using CpuQuota = AvailableMemory;

TEST_F(CpuQuota, IsTheTightestOfVersion2RoundedUp) {
  put("proc/self/cgroup", "0::/pod/job\n");
  put("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(detail::cpu_quota_cores(root_.path()), 0);
  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(detail::cpu_quota_cores(root_.path()), 3);
}

TEST_F(CpuQuota, IsFoundInVersion1) {
  put("proc/self/cgroup", "6:cpuset:/other\n5:cpu,cpuacct:/docker/a\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(detail::cpu_quota_cores(root_.path()), 0);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(detail::cpu_quota_cores(root_.path()), 1);
}

}  // namespace
}  // namespace spmap::test
