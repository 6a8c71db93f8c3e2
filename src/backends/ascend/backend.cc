#include "runtime/backend.h"

#include <acl/acl.h>

#include "backends/ascend/context.h"
#include "backends/ascend/custom/custom_kernels.h"
#include "backends/ascend/error.h"
#include "backends/ascend/operators/operators.h"
#include "backends/ascend/runtime.h"
#include "ccl/vendor/load.h"
#include "runtime/fail.h"

namespace infini::ascend {
namespace {

std::string AclVersion() {
  std::int32_t major = 0;
  std::int32_t minor = 0;
  std::int32_t patch = 0;
  INFINI_ACL(aclrtGetVersion, &major, &minor, &patch);
  return Concat(major, ".", minor, ".", patch);
}

void Initialize(rt::Backend& backend) {
  InitializeAcl();
  backend.runtime = &Runtime();
  AddOperators(backend.kernels);
  backend.details = {{"soc", SocName()},
                     {"acl_version", AclVersion()},
                     {"evidence", "vendor headers (runtime, HCCL), stand-in (operators)"}};
#ifdef INFINI_ASCEND_CUSTOM
  AddCustomKernels(backend);
#endif
  ccl::vendor::LoadTransport(backend, "libinfini-ascend-hccl.so", "HCCL", "WITH_HCCL");
}

}  // namespace
}  // namespace infini::ascend

INFINI_BACKEND(infini::ascend::Initialize);
