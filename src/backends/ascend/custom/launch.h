// Starting an AscendC kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "backends/ascend/error.h"
#include "backends/ascend/operators/families.h"

// The first argument of `Start`.
#define ASCENDC(name) \
  ::infini::ascend::Launcher { ACLRT_LAUNCH_KERNEL(infini_##name), "aclrtlaunch_infini_" #name }

namespace infini::ascend {

// Those of each source file.
Kernels CustomNormKernels();
Kernels CustomCacheKernels();
Kernels CustomSamplingKernels();
Kernels CustomExpertKernels();
Kernels CustomWeightKernels();

template <typename Function>
struct Launcher {
  Function function;
  const char* name;
};

template <typename Function>
Launcher(Function, const char*) -> Launcher<Function>;

std::int32_t ElementTypeOf(DataType dtype);

inline bool HasDenseRows(const Tensor& tensor) {
  return tensor.size(-1) == 1 || tensor.stride(-1) == 1;
}

inline void* DataOf(const std::optional<Tensor>& tensor) {
  return tensor ? tensor->data() : nullptr;
}

// Readies this thread for a launch there, and returns the device's count of vector cores.
Index PrepareLaunch(const rt::Device& device);

// On as many cores as there are `items` to share out.
template <typename Function, typename... Arguments>
void Start(const Launcher<Function>& launcher, const rt::Launch& launch, Index items,
           const Arguments&... arguments) {
  const auto cores = static_cast<std::uint32_t>(std::min(items, PrepareLaunch(launch.device())));
  Check(static_cast<int>(launcher.function(cores, launch.stream(), arguments...)), launcher.name);
}

}  // namespace infini::ascend
