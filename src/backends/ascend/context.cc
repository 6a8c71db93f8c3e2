#include "backends/ascend/context.h"

#include <acl/acl.h>

#include <algorithm>
#include <array>

#include "backends/ascend/error.h"
#include "runtime/fail.h"

namespace infini::ascend {
namespace {

constexpr int kMostDevices = 64;

thread_local std::array<aclrtContext, kMostDevices> last_contexts;

}  // namespace

void InitializeAcl() {
  const aclError code = aclInit(nullptr);
  if (code == ACL_ERROR_REPEAT_INITIALIZE) {
    Succeeded(code);
  } else {
    Check(code, "aclInit");
  }
}

int CountDevices() {
  std::uint32_t count = 0;
  INFINI_ACL(aclrtGetDeviceCount, &count);
  return std::min(static_cast<int>(count), kMostDevices);
}

int ThreadDevice() {
  std::int32_t device = 0;
  const aclError code = aclrtGetDevice(&device);
  if (code == ACL_ERROR_RT_CONTEXT_NULL) {
    Succeeded(code);
    return kNoDevice;
  }
  Check(code, "aclrtGetDevice");
  return device;
}

void SwitchTo(int device) {
  const int current = ThreadDevice();
  if (device == current || device == kNoDevice) return;
  if (const int count = CountDevices(); device < 0 || device >= count) {
    FailValue("device must be below ", count, ", the number of ascend devices, but is ", device);
  }
  if (current != kNoDevice) INFINI_ACL(aclrtGetCurrentContext, &last_contexts[current]);
  // Its owner may have destroyed that context since.
  if (last_contexts[device] == nullptr ||
      !Succeeded(aclrtSetCurrentContext(last_contexts[device]))) {
    INFINI_ACL(aclrtSetDevice, device);
  }
}

}  // namespace infini::ascend
