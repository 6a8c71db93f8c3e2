#include "runtime/call_device.h"

namespace infini::rt {
namespace {

thread_local int callers_device = -1;

}  // namespace

CallDevice::CallDevice(DeviceRuntime& runtime, int device)
    : outer_(callers_device), previous_(runtime.CurrentDevice()), guard_(runtime, device) {
  if (outer_ < 0) callers_device = previous_;
}

CallDevice::~CallDevice() { callers_device = outer_; }

int CallDevice::OfCaller() { return callers_device; }

}  // namespace infini::rt
