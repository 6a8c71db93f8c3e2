// The processes that a launcher started together. Without a launcher, the job is this process
// alone. It starts when it is first needed. Failures are thrown.
#pragma once

#include <memory>

#include "ccl/job_transport.h"
#include "infiniccl/comm.h"

namespace infini::ccl {

// Both arguments may be null.
INFINI_EXPORT JobPlace StartJob(int* argc = nullptr, char*** argv = nullptr);
INFINI_EXPORT void StopJob();

// What the launcher's environment says; none starts the job.
INFINI_EXPORT int LaunchedSize();
INFINI_EXPORT int LaunchedLocalSize();
INFINI_EXPORT int LaunchedLocalRank();

struct Link {
  Transport* transport;
  std::unique_ptr<Endpoint> endpoint;
};

// All the job's processes call these. The first two make a group of each `size` consecutive ones,
// with this one on `device`, which is current.
Link ConnectJob(int size, rt::Device device, const Options& options);
INFINI_EXPORT infinicclComm_t JoinPartOfJob(int size, rt::Device device);
INFINI_EXPORT std::unique_ptr<Mailbox> ConnectMailbox();

}  // namespace infini::ccl
