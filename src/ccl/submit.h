// The one path of every call, at once or as part of this thread's group. Failures are thrown.
#pragma once

#include <functional>

#include "ccl/transport.h"
#include "infiniccl/comm.h"

namespace infini::ccl {

INFINI_EXPORT void Submit(infinicclComm_t comm, const Call& call);

// For a join, which waits for other ranks: in a group, each gets a thread of its own.
INFINI_EXPORT void RunOrNote(std::function<void()> join);

INFINI_EXPORT void StartGroup();
INFINI_EXPORT void EndGroup();

// If a group is open, none of it will run, and its end fails with `result`.
INFINI_EXPORT void CancelGroup(infinicclResult_t result) noexcept;

// Releases a rank that is in no call.
void Destroy(infinicclComm_t comm);

}  // namespace infini::ccl
