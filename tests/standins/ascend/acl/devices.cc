// Initialisation, devices and contexts.
#include <cstdlib>

#include "state.h"

namespace standin::acl {
namespace {

thread_local Context* current_context = nullptr;

void RequireDevice(std::int64_t device) {
  Require(device >= 0 && device < DeviceCount(), ACL_ERROR_RT_INVALID_DEVICEID, "no such device");
}

Context* NewContext(int device) {
  RequireDevice(device);
  Require(TheState().initialized, ACL_ERROR_UNINITIALIZE, "aclInit has not been called");
  Count("contexts on device " + std::to_string(device));
  return *TheState().contexts.insert(new Context{device, NewStream(device)}).first;
}

int LockedCall(const char* name, const std::function<void()>& body) {
  const std::scoped_lock lock(TheState().mutex);
  return Call(name, body);
}

}  // namespace

State& TheState() {
  static auto* state = new State;
  return *state;
}

Context& CurrentContext() {
  Require(current_context != nullptr, ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
  return *current_context;
}

int CurrentDevice() { return CurrentContext().device; }

}  // namespace standin::acl

using namespace standin;
using namespace standin::acl;

aclError aclInit(const char*) {
  return LockedCall(__func__, [] {
    Require(!std::exchange(TheState().initialized, true), ACL_ERROR_REPEAT_INITIALIZE,
            "ACL is initialized already");
  });
}

aclError aclFinalize() {
  return Call(__func__, [] { RecordFault("aclFinalize ends ACL for the whole process"); });
}

aclError aclrtResetDevice(int32_t) {
  return Call(__func__, [] { RecordFault("aclrtResetDevice may destroy others' streams"); });
}

const char* aclGetRecentErrMsg() {
  thread_local std::string message;
  message = TakeLastMessage();
  return message.empty() ? nullptr : message.c_str();
}

const char* aclrtGetSocName() {
  const char* name = std::getenv("STANDIN_SOC");
  if (Call(__func__, [] {}) != ACL_SUCCESS) return nullptr;
  return name == nullptr ? "Ascend910B4" : name;
}

aclError aclrtGetVersion(int32_t* majorVersion, int32_t* minorVersion, int32_t* patchVersion) {
  return Call(__func__, [&] {
    Out(majorVersion) = ACL_MAJOR_VERSION;
    Out(minorVersion) = ACL_MINOR_VERSION;
    Out(patchVersion) = ACL_PATCH_VERSION;
  });
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return Call(__func__, [&] { Out(count) = DeviceCount(); });
}

aclError aclrtGetDeviceInfo(uint32_t deviceId, aclrtDevAttr attr, int64_t* value) {
  return Call(__func__, [&] {
    RequireDevice(deviceId);
    Require(attr == ACL_DEV_ATTR_AICORE_CORE_NUM || attr == ACL_DEV_ATTR_VECTOR_CORE_NUM,
            ACL_ERROR_RT_PARAM_INVALID, "unknown attribute");
    Out(value) = attr == ACL_DEV_ATTR_VECTOR_CORE_NUM ? 40 : 20;
  });
}

aclError aclrtSetDevice(int32_t deviceId) {
  return LockedCall(__func__, [&] {
    Context*& context = TheState().default_contexts[deviceId];
    if (context == nullptr) context = NewContext(deviceId);
    current_context = context;
  });
}

aclError aclrtGetDevice(int32_t* deviceId) {
  return Call(__func__, [&] { Out(deviceId) = CurrentDevice(); });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return LockedCall(__func__, [&] { Out(context) = current_context = NewContext(deviceId); });
}

// The record stays, so that no later context has its address.
aclError aclrtDestroyContext(aclrtContext context) {
  return LockedCall(__func__, [&] {
    Require(TheState().contexts.erase(static_cast<Context*>(context)) == 1,
            ACL_ERROR_RT_CONTEXT_NULL, "not a context");
    if (current_context == context) current_context = nullptr;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return Call(__func__, [&] { Out(context) = &CurrentContext(); });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return LockedCall(__func__, [&] {
    Require(TheState().contexts.contains(static_cast<Context*>(context)), ACL_ERROR_RT_CONTEXT_NULL,
            "not a context");
    current_context = static_cast<Context*>(context);
  });
}

// Only devices 0 and 1, 2 and 3, and so on are linked.
aclError aclrtDeviceCanAccessPeer(int32_t* canAccessPeer, int32_t deviceId, int32_t peerDeviceId) {
  return Call(__func__, [&] {
    RequireDevice(deviceId);
    RequireDevice(peerDeviceId);
    Out(canAccessPeer) = (deviceId ^ 1) == peerDeviceId ? 1 : 0;
  });
}

aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags) {
  return LockedCall(__func__, [&] {
    Require(flags == 0 && (CurrentDevice() ^ 1) == peerDeviceId, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "these devices are not linked");
    TheState().peers.emplace(CurrentDevice(), peerDeviceId);
  });
}
