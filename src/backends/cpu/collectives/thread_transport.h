#pragma once

#include "ccl/transport.h"

namespace infini::cpu {

// Ranks that are threads of one process, and use each other's buffers directly.
ccl::Transport& ThreadTransport();

}  // namespace infini::cpu
