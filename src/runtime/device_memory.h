#pragma once

#include "infini/export.h"

namespace infini::rt {

// A second base of each `DeviceRuntime` whose memory the host cannot read.
class INFINI_EXPORT DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  // False for host memory, pinned or not.
  virtual bool IsOnDevice(const void* address) = 0;
};

}  // namespace infini::rt
