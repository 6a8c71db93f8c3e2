#pragma once

#include "runtime/device_runtime.h"

namespace infini::cambricon {

rt::DeviceRuntime& Runtime();

}  // namespace infini::cambricon
