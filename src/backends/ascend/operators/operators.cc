#include "backends/ascend/operators/operators.h"

#include "backends/ascend/operators/families.h"

namespace infini::ascend {

void AddOperators(std::vector<rt::Kernel>& kernels) {
  for (const auto family : {AttentionKernels, CacheKernels, ElementwiseKernels, MovementKernels,
                            ProductKernels, RowKernels}) {
    const Kernels members = family();
    kernels.insert(kernels.end(), members.begin(), members.end());
  }
}

}  // namespace infini::ascend
