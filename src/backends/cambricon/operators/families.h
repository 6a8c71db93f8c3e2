// The kernels of each source file, and how they are written.
#pragma once

#include <vector>

#include "backends/cambricon/operators/steps.h"

namespace infini::cambricon {

using Kernels = std::vector<rt::Kernel>;

Kernels ElementwiseKernels();
Kernels MovementKernels();
Kernels ProductKernels();
Kernels RowKernels();

// As `ops::MakeKernel`, where `kRun` is `void (const Args&, Steps&)`.
template <auto kRun, auto kDeclines = nullptr>
rt::Kernel Offer() {
  return ops::vendor::MakeStagedKernel<Steps, kRun, kDeclines>();
}

inline constexpr const char* kNoKernel = "has no CNNL kernel for this dtype";

template <typename Args>
const char* DeclinesDouble(const Args& args, const rt::Launch& /*launch*/) {
  return args.input.dtype() == DataType::kFloat64 ? kNoKernel : nullptr;
}

}  // namespace infini::cambricon
