// Where ranks on the CPU run. Memory comes from the node of the thread that first touches it, and
// only a rank's own threads touch its weights and its cache.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/numa.h"
#include "runtime/thread_share.h"

namespace infini::llm {

struct Placement {
  // Empty if it may run anywhere.
  std::vector<int> cpus;
  rt::ThreadShare threads;
};

// For the `count` ranks of a process, which are those from `first` on of the host's `on_host`. Each
// gets a node if there are as many of those.
std::vector<Placement> Place(std::span<const rt::NumaNode> nodes, std::size_t first,
                             std::size_t count, std::size_t on_host);

// Keeps the calling thread, and the workers that it starts, to a placement for a while.
class PlacementScope {
 public:
  explicit PlacementScope(Placement& placement);
  PlacementScope(const PlacementScope&) = delete;
  PlacementScope& operator=(const PlacementScope&) = delete;
  ~PlacementScope();

 private:
  rt::ThreadShare* previous_share_ = rt::CurrentThreadShare();
  std::vector<int> previous_cpus_;
};

}  // namespace infini::llm
