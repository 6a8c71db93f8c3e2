#pragma once

#include "infini/export.h"

namespace infini::rt {

// The threads that CPU operators use, the caller's included; CPU ranks share them out. Starts as
// INFINI_NUM_THREADS, else as this process's share of the cores that it may use.
INFINI_EXPORT int num_threads();

// From 1 to 1024.
INFINI_EXPORT void set_num_threads(int count);

}  // namespace infini::rt
