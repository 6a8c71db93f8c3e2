// A stand-in.
#pragma once

#include <hip/hip_runtime_api.h>

#include "vendor_stream.h"

namespace c10::hip {

inline VendorStream getStreamFromExternalMasqueradingAsCUDA(hipStream_t stream,
                                                            c10::DeviceIndex device) {
  return {c10::kCUDA, device, stream};
}

}  // namespace c10::hip
