// The stream adapter for Moore Threads, through torch_musa.
#include <torch_musa/csrc/core/MUSAStream.h>

#include "backends/torch/streams/adapter.h"

namespace infini::aten {
namespace {

// torch_musa takes a null stream as its default stream.
void Run(const Work& work, rt::Launch& launch) {
  auto* stream = static_cast<musaStream_t>(launch.stream());
  RunOn(c10::musa::getStreamFromExternal(stream, DeviceIndexOf(launch)), work);
}

}  // namespace
}  // namespace infini::aten

INFINI_BACKEND(infini::aten::OfferAdapter<infini::aten::Run>);
