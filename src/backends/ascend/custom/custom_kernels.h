#pragma once

#include "runtime/backend.h"

namespace infini::ascend {

// Offers the AscendC kernels first, if they run on this machine's chips, and says so among the
// backend's details.
void AddCustomKernels(rt::Backend& backend);

}  // namespace infini::ascend
