// Means of moving data that pay on some processors and cost on others.
#pragma once

#include "infini/export.h"

namespace infini::cpu {

struct Tuning {
  // Whether one copy by a system call beats two through shared memory.
  bool reads_processes;
  // Whether to take cache lines back from their readers ahead of the next write.
  bool reclaims_lines;
};

// For ranks made from now on. Tests change it to reach what their processor would not.
INFINI_EXPORT Tuning& CurrentTuning();

}  // namespace infini::cpu
