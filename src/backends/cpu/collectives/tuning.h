// Means of moving data that pay on some processors and cost on others.
#pragma once

#include "infini/export.h"

namespace infini::cpu {

struct Tuning {
  // Whether one copy by a system call beats two through shared memory.
  bool reads_processes;
  // Whether to take cache lines back from their readers ahead of the next write.
  bool reclaims_lines;
  // Whether cores may lie behind different last-level caches, between which `memcpy` is slow.
  bool has_far_caches;
};

// For ranks made from now on. Tests change it to reach what their processor would not.
INFINI_EXPORT Tuning& CurrentTuning();

}  // namespace infini::cpu
