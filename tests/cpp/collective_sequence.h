#pragma once

#include <vector>

#include "infiniccl/infiniccl.h"

namespace infini::test {

// Makes a seeded random sequence of calls and groups on `comms`, which are this thread's ranks of
// one group, and expects every byte in and around the buffers to equal a plain reference. Stops at
// the first call that fails, and returns its result.
infinicclResult_t RunSequence(const std::vector<infinicclComm_t>& comms, unsigned seed, int rounds);

}  // namespace infini::test
