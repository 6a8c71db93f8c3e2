// The stream adapter for Hygon, whose PyTorch presents HIP devices as CUDA ones.
#include <ATen/hip/impl/HIPGuardImplMasqueradingAsCUDA.h>

#include "backends/torch/streams/adapter.h"

namespace infini::aten {
namespace {

// PyTorch takes a null stream as its default stream.
void Run(const Work& work, rt::Launch& launch) {
  auto* stream = static_cast<hipStream_t>(launch.stream());
  RunOn(c10::hip::getStreamFromExternalMasqueradingAsCUDA(stream, DeviceIndexOf(launch)), work);
}

}  // namespace
}  // namespace infini::aten

INFINI_BACKEND(infini::aten::OfferAdapter<infini::aten::Run>);
