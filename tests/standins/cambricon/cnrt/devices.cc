// Errors and devices.
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

#include "state.h"

namespace standin::cnrt {
namespace {

thread_local int current_device = 0;
thread_local cnrtRet_t last_error = cnrtSuccess;
thread_local std::string explanation;

void RequireDevice(int device) {
  Require(DeviceCount() > 0, cnrtErrorNoDevice, "no device is found");
  Require(device >= 0 && device < DeviceCount(), cnrtErrorDeviceInvalid, "no such device");
}

std::string_view Model() {
  const char* chosen = std::getenv("STANDIN_MLU");
  return chosen == nullptr ? "MLU590" : chosen;
}

}  // namespace

bool HasBFloat16() { return Model() >= "MLU500"; }

cnrtRet_t Entry(const char* name, const std::function<void()>& body) {
  const auto code = static_cast<cnrtRet_t>(Call(name, body));
  if (code != cnrtSuccess) {
    last_error = code;
    explanation = TakeLastMessage();
  }
  return code;
}

int CurrentDevice() {
  RequireDevice(current_device);
  return current_device;
}

int OpenDevice() {
  static std::mutex mutex;
  static auto* opened = new std::set<int>;
  const int device = CurrentDevice();
  const std::scoped_lock lock(mutex);
  if (opened->insert(device).second) Count("contexts on device " + std::to_string(device));
  return device;
}

}  // namespace standin::cnrt

using namespace standin;
using namespace standin::cnrt;

cnrtRet_t cnrtGetLibVersion(int* major, int* minor, int* patch) {
  return Entry(__func__, [&] {
    Out(major) = 6;
    Out(minor) = 14;
    Out(patch) = 1;
  });
}

const char* cnrtGetErrorName(cnrtRet_t error) {
  thread_local std::string name;
  name = "cnrtError" + std::to_string(error);
  return name.c_str();
}

// The rule that the thread's latest failure broke, which tells more than the vendor's fixed text.
const char* cnrtGetErrorStr(cnrtRet_t) { return explanation.c_str(); }

cnrtRet_t cnrtGetLastError() { return std::exchange(last_error, cnrtSuccess); }

cnrtRet_t cnrtGetDeviceCount(unsigned int* count) {
  return Entry(__func__, [&] {
    RequireDevice(0);
    Out(count) = DeviceCount();
  });
}

cnrtRet_t cnrtGetDeviceProperties(cnrtDeviceProp_t* properties, int device) {
  return Entry(__func__, [&] {
    RequireDevice(device);
    Out(properties) = {.name = {}, .BF16ComputingSupported = HasBFloat16() ? 1 : 0};
    Model().copy(properties->name, sizeof(properties->name) - 1);
  });
}

cnrtRet_t cnrtGetPeerAccessibility(unsigned int* can_access, int device, int peer) {
  return Entry(__func__, [&] {
    RequireDevice(device);
    RequireDevice(peer);
    Out(can_access) = AreLinked(device, peer) ? 1 : 0;
  });
}

cnrtRet_t cnrtGetDevice(int* device) {
  return Entry(__func__, [&] { Out(device) = CurrentDevice(); });
}

cnrtRet_t cnrtSetDevice(int device) {
  return Entry(__func__, [&] {
    RequireDevice(device);
    current_device = device;
  });
}
