#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "infini/export.h"

namespace infini::rt {

// Processors that are equally near to a part of the memory.
struct NumaNode {
  int id = 0;
  std::vector<int> cpus;

  bool operator==(const NumaNode&) const = default;
};

// The calling thread's affinity mask. Setting it does nothing if the system refuses.
INFINI_EXPORT std::vector<int> AllowedCpus();
INFINI_EXPORT void AllowCpus(std::span<const int> cpus);

// The nodes that have any of `allowed`, with just those, by id. `root` is where /sys is found.
INFINI_EXPORT std::vector<NumaNode> NumaNodes(std::span<const int> allowed,
                                              const std::filesystem::path& root = "/");

}  // namespace infini::rt
