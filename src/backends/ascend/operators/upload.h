#pragma once

#include <cstdint>
#include <span>

#include "backends/ascend/operators/steps.h"

namespace infini::ascend {

// A temporary that will hold `words`, which are the caller's again on return. It goes through
// pinned memory, so that the host need not wait for the stream.
Tensor Upload(Steps& steps, std::span<const std::int32_t> words);

}  // namespace infini::ascend
