// Device files include this too.
#pragma once

#include <vector>

#include "runtime/launch.h"

namespace infini::gpu {

// Queues one copy through pinned memory, and has read `bytes` when it returns. Does nothing and
// returns false during a capture, since the graph would outlast the values.
bool TryUpload(const std::vector<char>& bytes, void* to, const rt::Launch& launch);

}  // namespace infini::gpu
