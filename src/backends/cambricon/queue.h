#pragma once

#include <cnrt.h>

namespace infini::cambricon {

// The null stream is the legacy queue, as in torch_mlu. With CNDrv 2 a null queue is the calling
// thread's own, which no other thread could wait for.
inline cnrtQueue_t QueueOf(void* stream) {
  return stream == nullptr ? cnrtQueueLegacy : static_cast<cnrtQueue_t>(stream);
}

}  // namespace infini::cambricon
