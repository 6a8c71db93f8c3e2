#pragma once

#include "backends/cuda/kernels/launch.h"

namespace infini::gpu {

GPU_INLINE float Sigmoid(float x) { return 1 / (1 + expf(-x)); }

}  // namespace infini::gpu
