// The stream adapter for NVIDIA, Iluvatar and MetaX, whose PyTorch builds all keep CUDA's names.
#include <c10/cuda/CUDAStream.h>

#include "backends/torch/streams/adapter.h"

namespace infini::aten {
namespace {

// PyTorch takes a null stream as its default stream, which is the null stream.
void Run(const Work& work, rt::Launch& launch) {
  auto* stream = static_cast<cudaStream_t>(launch.stream());
  // Another name for the null stream, which PyTorch would read as the id of one of its own.
  if (stream == cudaStreamLegacy) stream = nullptr;
  RunOn(c10::cuda::getStreamFromExternal(stream, DeviceIndexOf(launch)), work);
}

}  // namespace
}  // namespace infini::aten

INFINI_BACKEND(infini::aten::OfferAdapter<infini::aten::Run>);
