#include "backends/cambricon/operators/operators.h"

#include "backends/cambricon/operators/families.h"
#include "runtime/fail.h"

namespace infini::cambricon {

void AddOperators(rt::Backend& backend) {
  for (const Kernels& family :
       {ElementwiseKernels(), MovementKernels(), ProductKernels(), RowKernels()}) {
    backend.kernels.insert(backend.kernels.end(), family.begin(), family.end());
  }
  int major = 0;
  int minor = 0;
  int patch = 0;
  cnnlGetLibVersion(&major, &minor, &patch);
  backend.details.emplace_back("cnnl_version", Concat(major, ".", minor, ".", patch));
}

}  // namespace infini::cambricon
