#include "llm/device/placement.h"

namespace infini::llm {

std::vector<Placement> Place(std::span<const rt::NumaNode> nodes, std::size_t first,
                             std::size_t count, std::size_t on_host) {
  const bool by_node = on_host > 1 && nodes.size() == on_host;
  std::vector<Placement> placements(count);
  int total = 0;
  for (std::size_t index = 0; index < count; ++index) {
    Placement& placement = placements[index];
    if (by_node) placement.cpus = nodes[first + index].cpus;
    placement.threads = {total, by_node ? static_cast<int>(placement.cpus.size()) : 1};
    total += placement.threads.count;
  }
  for (Placement& placement : placements) placement.threads.total = total;
  return placements;
}

PlacementScope::PlacementScope(Placement& placement) {
  if (!placement.cpus.empty()) {
    previous_cpus_ = rt::AllowedCpus();
    rt::AllowCpus(placement.cpus);
  } else if (placement.threads.total == 1) {
    // It shares the process's workers with other models.
    return;
  }
  rt::CurrentThreadShare() = &placement.threads;
}

PlacementScope::~PlacementScope() {
  rt::CurrentThreadShare() = previous_share_;
  if (!previous_cpus_.empty()) rt::AllowCpus(previous_cpus_);
}

}  // namespace infini::llm
