#include "runtime/backend.h"

#include <cnrt.h>

#include <string>

#include "backends/cambricon/error.h"
#include "backends/cambricon/operators/operators.h"
#include "backends/cambricon/runtime.h"
#include "ccl/vendor/load.h"
#include "runtime/fail.h"

namespace infini::cambricon {
namespace {

std::string CnrtVersion() {
  int major = 0;
  int minor = 0;
  int patch = 0;
  INFINI_CNRT(cnrtGetLibVersion, &major, &minor, &patch);
  return Concat(major, ".", minor, ".", patch);
}

void Initialize(rt::Backend& backend) {
  backend.runtime = &Runtime();
  backend.details = {{"cnrt_version", CnrtVersion()}, {"evidence", "stand-in"}};
  AddOperators(backend);
  ccl::vendor::LoadTransport(backend, "libinfini-cambricon-cncl.so", "CNCL", "WITH_CNCL");
}

}  // namespace
}  // namespace infini::cambricon

INFINI_BACKEND(infini::cambricon::Initialize);
