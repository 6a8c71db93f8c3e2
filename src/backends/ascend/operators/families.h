// The kernels of each source file, and how they are written.
#pragma once

#include <vector>

#include "backends/ascend/operators/steps.h"

namespace infini::ascend {

using Kernels = std::vector<rt::Kernel>;

Kernels AttentionKernels();
Kernels CacheKernels();
Kernels ElementwiseKernels();
Kernels MovementKernels();
Kernels ProductKernels();
Kernels RowKernels();

// As `ops::MakeKernel`, where `kRun` is `void (const Args&, Steps&)`.
template <auto kRun, auto kDeclines = nullptr>
rt::Kernel Offer(std::size_t slot = 0) {
  return ops::vendor::MakeStagedKernel<Steps, kRun, kDeclines>(slot);
}

template <typename Args, DataType... kMissing>
const char* DeclinesDtypes(const Args& args, const rt::Launch& /*launch*/) {
  return ((args.input.dtype() == kMissing) || ...) ? "has no aclnn kernel for this dtype" : nullptr;
}

}  // namespace infini::ascend
