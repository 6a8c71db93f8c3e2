// A stand-in.
#pragma once

#include <cnrt.h>

#include "vendor_stream.h"

namespace torch_mlu {

inline VendorStream getStreamFromExternal(cnrtQueue_t stream, c10::DeviceIndex device) {
  return {c10::kPrivateUse1, device, stream};
}

}  // namespace torch_mlu
