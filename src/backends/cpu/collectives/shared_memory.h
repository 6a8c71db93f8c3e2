#pragma once

#include "ccl/transport.h"

namespace infini::cpu {

// Ranks that are threads or processes of one host.
ccl::Transport& SharedMemoryTransport();

}  // namespace infini::cpu
