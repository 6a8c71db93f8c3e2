#include "runtime/backend.h"

#include "backends/cuda/device.h"
#include "backends/cuda/registration.h"
#include "backends/cuda/runtime.h"
#include "backends/cuda/vendor.h"
#include "ccl/vendor/load.h"
#include "runtime/fail.h"

namespace infini::gpu {

const Registration* Registration::first_ = nullptr;

namespace {

void Initialize(rt::Backend& backend) {
  backend.runtime = &Runtime();
  Registration::AddAll(backend);
  backend.details = {{"architectures", INFINI_GPU_ARCHITECTURES}, {"evidence", kEvidence}};
  if (CountDevices() == 0) backend.details.emplace_back("no_devices", WhyNoDevices());
  ccl::vendor::LoadTransport(backend, Concat("libinfini-", kPlatform, "-ccl.so"), INFINI_GPU_CCL,
                             INFINI_GPU_CCL_OPTION);
}

}  // namespace
}  // namespace infini::gpu

INFINI_BACKEND(infini::gpu::Initialize);
