#include "backends/cuda/thread_device.h"

#include <atomic>

#include "backends/cuda/device.h"
#include "backends/cuda/error.h"

namespace infini::gpu {
namespace {

#ifdef GPU_SET_DEVICE_OPENS_IT
// Through the runtime, since linking the driver would keep the backend from loading without one.
template <typename Function>
Function* DriverFunction(const char* name) {
  void* found = nullptr;
#if CUDART_VERSION >= 13000
  Succeeded(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr));
#else
  Succeeded(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault, nullptr));
#endif
  return reinterpret_cast<Function*>(found);
}

// False if the driver does not say.
bool IsDeviceZeroClosed() {
  static auto* const primary_state =
      DriverFunction<int(int, unsigned int*, int*)>("cuDevicePrimaryCtxGetState");
  static auto* const current_context = DriverFunction<int(void**)>("cuCtxGetCurrent");
  static std::atomic<bool> stays_open = primary_state == nullptr || current_context == nullptr;
  if (stays_open.load(std::memory_order_relaxed)) return false;
  unsigned int flags = 0;
  int active = 0;
  if (primary_state(0, &flags, &active) != 0 || active != 0) {
    stays_open = true;
    return false;
  }
  // The caller may have a context of its own there.
  void* context = nullptr;
  return current_context(&context) == 0 && context == nullptr;
}
#else
bool IsDeviceZeroClosed() { return false; }
#endif

}  // namespace

int ThreadDevice() {
  CheckDevice(0);
  int device = 0;
  INFINI_GPU(GetDevice, &device);
  return device == 0 && IsDeviceZeroClosed() ? -1 : device;
}

}  // namespace infini::gpu
