#pragma once

#include "infini/export.h"
#include "runtime/device_runtime.h"

namespace infini::rt {

// Makes an operator's device current for the length of its call.
class INFINI_EXPORT CallDevice {
 public:
  CallDevice(DeviceRuntime& runtime, int device);
  CallDevice(const CallDevice&) = delete;
  CallDevice& operator=(const CallDevice&) = delete;
  ~CallDevice();

  // The device that this thread goes back to after its outermost call. Negative if there is none.
  static int OfCaller();

 private:
  int outer_;
  int previous_;
  DeviceGuard guard_;
};

}  // namespace infini::rt
