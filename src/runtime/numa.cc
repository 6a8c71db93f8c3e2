#include "runtime/numa.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>

#include "runtime/environment.h"

namespace infini::rt {
namespace {

// The kernel refuses a mask that is shorter than its own, which has up to 8192 bits.
using Mask = std::array<cpu_set_t, 8192 / CPU_SETSIZE>;

// The file has ranges such as "0-3,8,10-11".
std::vector<int> ListedCpus(const std::filesystem::path& path, std::span<const int> allowed) {
  std::vector<int> cpus;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    std::ranges::copy_if(allowed, std::back_inserter(cpus),
                         [&](int cpu) { return first <= cpu && cpu <= last; });
  }
  return cpus;
}

}  // namespace

std::vector<int> AllowedCpus() {
  Mask mask = {};
  sched_getaffinity(0, sizeof(mask), mask.data());
  std::vector<int> cpus;
  const int count = CPU_COUNT_S(sizeof(mask), mask.data());
  for (int cpu = 0; std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

void AllowCpus(std::span<const int> cpus) {
  Mask mask = {};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(mask), mask.data());
  sched_setaffinity(0, sizeof(mask), mask.data());
}

std::vector<NumaNode> NumaNodes(std::span<const int> allowed, const std::filesystem::path& root) {
  std::vector<NumaNode> nodes;
  std::error_code absent;
  for (const auto& entry :
       std::filesystem::directory_iterator(root / "sys/devices/system/node", absent)) {
    const std::string name = entry.path().filename();
    const auto id = name.starts_with("node") ? ParseNumber<int>(name.substr(4)) : std::nullopt;
    if (!id) continue;
    NumaNode node = {*id, ListedCpus(entry.path() / "cpulist", allowed)};
    if (!node.cpus.empty()) nodes.push_back(std::move(node));
  }
  std::ranges::sort(nodes, {}, &NumaNode::id);
  return nodes;
}

}  // namespace infini::rt
