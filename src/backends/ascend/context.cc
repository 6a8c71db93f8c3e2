#include "backends/ascend/context.h"

#include <acl/acl.h>

#include <array>
#include <atomic>

#include "backends/ascend/error.h"
#include "runtime/fail.h"

namespace infini::ascend {
namespace {

constexpr int kMostDevices = 64;

std::array<std::atomic<bool>, kMostDevices> in_use;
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
  if (!in_use.at(device).load(std::memory_order_relaxed)) in_use[device] = true;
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
  in_use[device] = true;
}

int BindThread() {
  const int device = ThreadDevice();
  if (device != kNoDevice) return device;
  SwitchTo(0);
  return 0;
}

std::vector<int> DevicesInUse() {
  std::vector<int> devices;
  for (int device = 0; device < kMostDevices; ++device) {
    if (in_use[device]) devices.push_back(device);
  }
  return devices;
}

OnDevice::OnDevice(int device) : previous_(device == kNoDevice ? BindThread() : ThreadDevice()) {
  if (device == kNoDevice || device == previous_) {
    previous_ = kNoDevice;
  } else {
    SwitchTo(device);
  }
}

OnDevice::~OnDevice() {
  try {
    if (previous_ != kNoDevice) SwitchTo(previous_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device fails the next call instead.
  }
}

}  // namespace infini::ascend
