// The processes that a launcher started together. Without a launcher, the job is this process
// alone. It starts when it is first needed. Failures are thrown.
#pragma once

#include <memory>

#include "ccl/job_transport.h"

namespace infini::ccl {

// Both arguments may be null.
INFINI_EXPORT JobPlace StartJob(int* argc = nullptr, char*** argv = nullptr);
INFINI_EXPORT void StopJob();

// What the launcher's environment says; none starts the job.
INFINI_EXPORT int LaunchedSize();
INFINI_EXPORT int LaunchedLocalSize();
int LaunchedLocalRank();

struct Link {
  Transport* transport;
  std::unique_ptr<Endpoint> endpoint;
};

// A new group of all the job's processes, with this one on `device`, which is current.
Link ConnectJob(rt::Device device, const Options& options);

}  // namespace infini::ccl
