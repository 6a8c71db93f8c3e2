#pragma once

#include <string>

#include "runtime/device_runtime.h"

namespace infini::ascend {

rt::DeviceRuntime& Runtime();

// Such as "Ascend910B4"; empty if ACL cannot tell.
std::string SocName();

bool IsPinned(const void* address);

}  // namespace infini::ascend
