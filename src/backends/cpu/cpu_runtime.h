#pragma once

#include "runtime/device_runtime.h"

namespace infini::cpu {

rt::DeviceRuntime& Runtime();

}  // namespace infini::cpu
