// A stand-in.
#pragma once

#include <musa_runtime_api.h>

#include "vendor_stream.h"

namespace c10::musa {

inline VendorStream getStreamFromExternal(musaStream_t stream, c10::DeviceIndex device) {
  return {c10::kPrivateUse1, device, stream};
}

}  // namespace c10::musa
