#pragma once

#include "runtime/device_runtime.h"

namespace infini::gpu {

rt::DeviceRuntime& Runtime();

}  // namespace infini::gpu
