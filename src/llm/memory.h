// Whether weights fit. The host promises memory that it lacks, and kills the process that uses it.
#pragma once

#include <cstddef>
#include <string>

#include "llm/communicator.h"
#include "llm/device.h"

namespace infini::llm {

// Throws unless this process can have `size` more bytes of the host's memory. With the
// communicator of a job it is a collective, which counts all the processes that share a host or a
// cgroup, and throws in all or none.
void RequireHostMemory(std::size_t size, const Communicator* job);

// The error for weights of that size on the current device, which has refused to allocate them.
Error DeviceMemoryShortage(std::size_t size);

}  // namespace infini::llm
