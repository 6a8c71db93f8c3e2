// The stream adapter for Cambricon, through torch_mlu.
#include <framework/core/MLUStream.h>

#include "backends/torch/streams/adapter.h"

namespace infini::aten {
namespace {

// torch_mlu takes a null queue as its default stream, the legacy queue. So does our runtime.
void Run(const Work& work, rt::Launch& launch) {
  auto* queue = static_cast<cnrtQueue_t>(launch.stream());
  RunOn(torch_mlu::getStreamFromExternal(queue, DeviceIndexOf(launch)), work);
}

}  // namespace
}  // namespace infini::aten

INFINI_BACKEND(infini::aten::OfferAdapter<infini::aten::Run>);
