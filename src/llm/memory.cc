#include "llm/memory.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iomanip>
#include <limits>
#include <sstream>
#include <vector>

#include "runtime/cgroups.h"

namespace infini::llm {
namespace {

namespace fs = std::filesystem;

// Memory that the processes with the same `id` share.
struct Pool {
  std::uint64_t id = 0;
  std::uint64_t available = std::numeric_limits<std::uint64_t>::max();
};

struct Claim {
  std::uint64_t size = 0;
  Pool host;
  Pool cgroup;
};

std::string Readable(std::uint64_t bytes) {
  constexpr double kMebibyte = 1 << 20;
  constexpr double kGibibyte = 1 << 30;
  const auto size = static_cast<double>(bytes);
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << size / (size < kGibibyte ? kMebibyte : kGibibyte)
       << (size < kGibibyte ? " MiB" : " GiB");
  return text.str();
}

Error Shortage(std::uint64_t needed, std::uint64_t available, const std::string& place,
               const std::string& advice) {
  return {Error::Kind::kOutOfMemory, "the model's weights need " + Readable(needed) +
                                         " of memory " + place + ", but " + Readable(available) +
                                         " is available; " + advice};
}

std::uint64_t FreeOnCurrentDevice() {
  std::size_t free = 0;
  std::size_t total = 0;
  Check(rt::runtime::MemGetInfo(&free, &total));
  return free;
}

Pool HostPool() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  const PlatformScope scope(kHost.type());
  return {std::hash<std::string>()(boot), FreeOnCurrentDevice()};
}

// Cached files count as used, but the kernel drops them before it kills.
std::uint64_t CachedFiles(const fs::path& group, const std::string& prefix) {
  std::ifstream stat(group / "memory.stat");
  std::uint64_t total = 0;
  std::string key;
  for (std::uint64_t value = 0; stat >> key >> value;) {
    if (key == prefix + "active_file" || key == prefix + "inactive_file") total += value;
  }
  return total;
}

// The cgroup with the least room.
Pool CgroupPool(const Pool& host) {
  struct Spelling {
    const char* limit;
    const char* usage;
    const char* stat_prefix;
  };
  constexpr std::array<Spelling, 2> kVersions = {
      {{"memory.max", "memory.current", ""},
       {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}};
  Pool tightest;
  for (const fs::path& group : rt::CgroupFolders("memory")) {
    for (const Spelling& files : kVersions) {
      std::uint64_t limit = 0;
      std::uint64_t used = 0;
      struct stat folder = {};
      if (!(std::ifstream(group / files.limit) >> limit) || stat(group.c_str(), &folder) != 0) {
        continue;
      }
      std::ifstream(group / files.usage) >> used;
      used -= std::min(used, CachedFiles(group, files.stat_prefix));
      const std::uint64_t room = limit - std::min(limit, used);
      if (room < tightest.available) tightest = {host.id ^ folder.st_ino, room};
    }
  }
  return tightest;
}

void RequireRoom(const std::vector<Claim>& claims, Pool Claim::* pool, const char* place) {
  for (const Claim& claim : claims) {
    std::uint64_t needed = 0;
    for (const Claim& other : claims) {
      if ((other.*pool).id == (claim.*pool).id) needed += other.size;
    }
    if (needed > (claim.*pool).available) {
      throw Shortage(needed, (claim.*pool).available, place, "quantize them, or free some");
    }
  }
}

}  // namespace

void RequireHostMemory(std::size_t size, const Communicator* job) {
  const Pool host = HostPool();
  const Claim own = {size, host, CgroupPool(host)};
  const std::vector<Claim> claims = job != nullptr ? job->Collect(own, nullptr) : std::vector{own};
  RequireRoom(claims, &Claim::host, "on the host");
  RequireRoom(claims, &Claim::cgroup, "within the cgroup's limit");
}

Error DeviceMemoryShortage(std::size_t size) {
  return Shortage(size, FreeOnCurrentDevice(), "on " + CurrentDevice().ToString(),
                  "share them among more devices with tp, or free some");
}

}  // namespace infini::llm
