#pragma once

#include "infini/ops/types.h"

namespace infini::ascend {

// The square from which fused attention cuts the mask of any length. A 1 hides a key.
// Each device gets one on first use, which any stream may read and which is never freed.
ops::Tensor CausalMask(const rt::Device& device);

}  // namespace infini::ascend
