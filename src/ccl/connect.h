// Making communicators, and the choice of transport. Failures are thrown.
#pragma once

#include <functional>

#include "ccl/transport.h"
#include "infiniccl/comm.h"

namespace infini::ccl {

INFINI_EXPORT infinicclUniqueId MakeUniqueId();

// Checks the arguments and notes the current device. The result, which any thread may call, joins
// the group and writes `*comm`.
INFINI_EXPORT std::function<void()> PrepareJoin(infinicclComm_t* comm, int ranks,
                                                const infinicclUniqueId& id, int rank,
                                                const Options& options);

// Returns how many handles it wrote: `ndev`, or one that spans a job of `ndev` processes.
INFINI_EXPORT int ConnectAll(infinicclComm_t* comms, int ndev, const int* devlist,
                             const Options& options);

}  // namespace infini::ccl
