#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>

namespace c10_npu {

struct NPUGuard : c10::DeviceGuard {
  explicit NPUGuard(c10::DeviceIndex index) : DeviceGuard({c10::kPrivateUse1, index}) {}
};

using NPUStreamGuard = c10::StreamGuard;

}  // namespace c10_npu
