#include "runtime/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>

#include "runtime/cgroups.h"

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
  for (const fs::path& group : CgroupFolders("cpu", root)) {
    const std::optional<int> quota = QuotaOf(group);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

}  // namespace infini::rt
