// Operators on CNNL, the vendor's library of kernels.
#pragma once

#include "runtime/backend.h"

namespace infini::cambricon {

// Its kernels, and CNNL's version among its details.
void AddOperators(rt::Backend& backend);

}  // namespace infini::cambricon
