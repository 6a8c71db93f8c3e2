#include "backends/ascend/custom/custom_kernels.h"

#include <array>

#include "backends/ascend/custom/launch.h"
#include "backends/ascend/runtime.h"
#include "runtime/fail.h"

// CANN puts this in the archive. Where it answers no, the launchers report success and do nothing.
extern "C" bool AscendCheckSoCVersion(const char* compiled_for, char* message);

namespace infini::ascend {
namespace {

bool RunsOnThisChip() {
  std::array<char, 1024> message{};
  // CANN's check lets every 950 pass.
  return SocName().starts_with("Ascend910") &&
         AscendCheckSoCVersion(INFINI_ASCEND_CUSTOM, message.data());
}

}  // namespace

void AddCustomKernels(rt::Backend& backend) {
  const bool runs = RunsOnThisChip();
  backend.details.emplace_back("custom_kernels",
                               Concat(runs ? "on" : "off", ", built for ", INFINI_ASCEND_CUSTOM));
  if (!runs) return;
  for (const auto family : {CustomNormKernels, CustomCacheKernels, CustomSamplingKernels,
                            CustomExpertKernels, CustomWeightKernels}) {
    // In front, to be asked before aclnn's kernel of the same slot.
    const Kernels members = family();
    backend.kernels.insert(backend.kernels.begin(), members.begin(), members.end());
  }
}

}  // namespace infini::ascend
