// Operators on aclnn, the vendor's library of kernels.
#pragma once

#include <vector>

#include "runtime/backend.h"

namespace infini::ascend {

void AddOperators(std::vector<rt::Kernel>& kernels);

}  // namespace infini::ascend
