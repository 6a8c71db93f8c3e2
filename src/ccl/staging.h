// Device buffers over a transport that moves only host memory.
#pragma once

#include <memory>

#include "ccl/job.h"

namespace infini::ccl {

// A call waits for its stream, and goes through pinned memory in pieces of bounded size. All ranks
// of a group are staged, or none is.
Link Stage(std::unique_ptr<Endpoint> host_endpoint, JobPlace place, rt::Device device);

}  // namespace infini::ccl
