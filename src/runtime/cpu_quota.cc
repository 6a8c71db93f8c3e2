#include "runtime/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>

namespace infini::rt {
namespace {

namespace fs = std::filesystem;

// No limit reads as "max" in v2 and as -1 in v1.
std::optional<int> QuotaOf(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::clamp<std::int64_t>(quota / period, 1, std::numeric_limits<int>::max());
}

}  // namespace

std::optional<int> CgroupCpuQuota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (is_v2 ? "" : "cpu");
    // A container sees its own group at the mount's top, so the walk includes that.
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      const std::optional<int> quota = QuotaOf(mount / path);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (path.empty()) break;
    }
  }
  return tightest;
}

}  // namespace infini::rt
