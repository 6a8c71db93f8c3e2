#include "runtime/cpu_quota.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "runtime/cgroups.h"

namespace infini::test {
namespace {

namespace fs = std::filesystem;

class CpuQuota : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  void Write(const fs::path& file, const char* text) const {
    fs::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  std::optional<int> Quota() const { return rt::CgroupCpuQuota(root_); }
  std::int64_t Room() const {
    const std::optional<rt::MemoryRoom> room = rt::CgroupMemoryRoom(root_);
    return room ? static_cast<std::int64_t>(room->bytes) : -1;
  }

 private:
  std::string root_ = testing::TempDir() + "cgroup-XXXXXX";
};

TEST_F(CpuQuota, IsAbsentWithoutALimit) {
  EXPECT_EQ(Quota(), std::nullopt);
  Write("proc/self/cgroup", "0::/\n");
  for (const char* text : {"max 100000\n", "", "100000 0\n", "lots\n"}) {
    Write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(Quota(), std::nullopt) << text;
  }
}

TEST_F(CpuQuota, RoundsDownToAtLeastOne) {
  Write("proc/self/cgroup", "0::/\n");
  Write("sys/fs/cgroup/cpu.max", "290000 100000\n");
  EXPECT_EQ(Quota(), 2);
  Write("sys/fs/cgroup/cpu.max", "10000 100000\n");
  EXPECT_EQ(Quota(), 1);
}

TEST_F(CpuQuota, IsTheTightestAmongTheAncestors) {
  Write("proc/self/cgroup", "0::/pod/job:1\n");
  Write("sys/fs/cgroup/pod/job:1/cpu.max", "800000 100000\n");
  EXPECT_EQ(Quota(), 8);
  Write("sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
  Write("sys/fs/cgroup/cpu.max", "500000 100000\n");
  EXPECT_EQ(Quota(), 3);
}

TEST_F(CpuQuota, ReadsVersion1WhereAContainerSeesItsGroupAtTheTop) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  Write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "50000\n");
  Write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "50000\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(Quota(), 4);
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(Quota(), std::nullopt);
}

using CgroupMemory = CpuQuota;

TEST_F(CgroupMemory, IsWhatTheTightestAncestorHasLeftWithoutCachedFiles) {
  Write("proc/self/cgroup", "0::/pod/job\n");
  Write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  EXPECT_EQ(Room(), -1);
  Write("sys/fs/cgroup/pod/job/memory.max", "5000\n");
  Write("sys/fs/cgroup/pod/job/memory.current", "1000\n");
  EXPECT_EQ(Room(), 4000);
  Write("sys/fs/cgroup/pod/memory.max", "9000\n");
  Write("sys/fs/cgroup/pod/memory.current", "9100\n");
  EXPECT_EQ(Room(), 0);
  Write("sys/fs/cgroup/pod/memory.stat", "file 900\ninactive_file 500\nactive_file 300\n");
  EXPECT_EQ(Room(), 700);
}

TEST_F(CgroupMemory, ReadsVersion1) {
  Write("proc/self/cgroup", "4:memory:/docker/abc\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  Write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  Write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
  EXPECT_EQ(Room(), 2200);
}

}  // namespace
}  // namespace infini::test
