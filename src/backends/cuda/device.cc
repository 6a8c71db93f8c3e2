#include "backends/cuda/device.h"

#include <mutex>
#include <vector>

#include "backends/cuda/error.h"
#include "runtime/fail.h"

namespace infini::gpu {
namespace {

struct Slot {
  std::mutex mutex;
  bool known = false;
  DeviceFacts facts{};
};

struct Census {
  std::vector<Slot> devices;
  std::string why_none;
};

Census TakeCensus() {
  int count = 0;
  try {
    INFINI_GPU(GetDeviceCount, &count);
  } catch (const Error& error) {
    return {{}, error.what()};
  }
  return {std::vector<Slot>(count), count == 0 ? "the driver reports none" : ""};
}

// Never destroyed: other threads may still be in a call while the process exits.
Census& TheCensus() {
  static auto* census = new Census(TakeCensus());
  return *census;
}

}  // namespace

int CountDevices() { return static_cast<int>(TheCensus().devices.size()); }

const std::string& WhyNoDevices() { return TheCensus().why_none; }

void CheckDevice(int device) {
  const int count = CountDevices();
  if (count == 0) FailValue("there is no ", kPlatform, " device: ", WhyNoDevices());
  if (device < 0 || device >= count) {
    FailValue("device ", kPlatform, ":", device, " does not exist; expected an index below ",
              count);
  }
}

// Vendors have different codes for a device that the build has no kernels for.
void CheckLaunch() {
  Check(GPU_API(GetLastError)(), "A launch of a kernel (built for " INFINI_GPU_ARCHITECTURES
                                 ", which " INFINI_GPU_ARCH_OPTION " chooses)");
}

const DeviceFacts& FactsOf(int device) {
  CheckDevice(device);
  Slot& slot = TheCensus().devices[device];
  const std::scoped_lock lock(slot.mutex);
  if (!slot.known) {
    DeviceProperties properties{};
    INFINI_GPU(GetDeviceProperties, &properties, device);
    slot.facts = {properties.name, (properties.major * 10) + properties.minor,
                  properties.multiProcessorCount};
    slot.known = true;
  }
  return slot.facts;
}

}  // namespace infini::gpu
