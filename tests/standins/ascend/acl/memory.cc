// Allocation, copies and fills.
#include <cstring>

#include "state.h"

namespace standin::acl {
namespace {

void* AllocateOrRefuse(Space space, std::size_t size) {
  RequireNoStrictCapture();
  Require(size != 0, ACL_ERROR_INVALID_PARAM, "the size is 0");
  void* address = Allocate(space, CurrentDevice(), size);
  Require(address != nullptr, ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");
  return address;
}

void FreeOrRefuse(Space space, void* address) {
  CurrentContext();
  RequireNoStrictCapture();
  Require(Free(space, address), ACL_ERROR_INVALID_PARAM, "not the start of such an allocation");
}

CopyOperand Operand(const void* address) {
  Require(address != nullptr, ACL_ERROR_INVALID_PARAM, "an address is null");
  return CopyOperand(address);
}

Work CheckedCopy(const CopyOperand& to, std::size_t room, const CopyOperand& from,
                 std::size_t count, aclrtMemcpyKind kind) {
  CurrentContext();
  Require(count <= room, ACL_ERROR_INVALID_PARAM, "count is above destMax");
  const int actual = (to.device() >= 0 ? 1 : 0) + (from.device() >= 0 ? 2 : 0);
  Require(kind == actual, ACL_ERROR_RT_PARAM_INVALID, "the kind does not match the addresses");
  if (kind == ACL_MEMCPY_DEVICE_TO_DEVICE && to.device() != from.device()) {
    const std::scoped_lock lock(TheState().mutex);
    Require(TheState().peers.contains({to.device(), from.device()}) &&
                TheState().peers.contains({from.device(), to.device()}),
            ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "peer access is not enabled");
  }
  return [=] { std::memmove(to.Bytes(count), from.Bytes(count), count); };
}

Work CheckedFill(const CopyOperand& to, std::size_t room, int value, std::size_t count) {
  CurrentContext();
  Require(count <= room, ACL_ERROR_INVALID_PARAM, "count is above maxCount");
  Require(!to.is_pageable(), ACL_ERROR_RT_PARAM_INVALID, "the memory is not ACL's");
  return [=] { std::memset(to.Bytes(count), value, count); };
}

}  // namespace
}  // namespace standin::acl

using namespace standin;
using namespace standin::acl;

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy) {
  return Call(__func__, [&] { Out(devPtr) = AllocateOrRefuse(Space::kDevice, size); });
}

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return Call(__func__, [&] { Out(hostPtr) = AllocateOrRefuse(Space::kPinned, size); });
}

aclError aclrtFree(void* devPtr) {
  return Call(__func__, [&] { FreeOrRefuse(Space::kDevice, devPtr); });
}

aclError aclrtFreeHost(void* hostPtr) {
  return Call(__func__, [&] { FreeOrRefuse(Space::kPinned, hostPtr); });
}

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total) {
  return Call(__func__, [&] {
    Out(free) = kDeviceCapacity - BytesInUse(CurrentDevice());
    Out(total) = kDeviceCapacity;
  });
}

aclError aclrtPointerGetAttributes(const void* ptr, aclrtPtrAttributes* attributes) {
  return Call(__func__, [&] {
    const CopyOperand operand = Operand(ptr);
    aclrtMemLocation& location = Out(attributes).location;
    if (operand.device() >= 0) {
      location = {static_cast<uint32_t>(operand.device()), ACL_MEM_LOCATION_TYPE_DEVICE};
    } else {
      location = {0, operand.is_pageable() ? ACL_MEM_LOCATION_TYPE_UNREGISTERED
                                           : ACL_MEM_LOCATION_TYPE_HOST};
    }
  });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return Call(__func__, [&] {
    RequireNoStrictCapture();
    if (count != 0) CheckedCopy(Operand(dst), destMax, Operand(src), count, kind)();
  });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return Call(__func__, [&] {
    if (count == 0) return;
    Require(kind != ACL_MEMCPY_HOST_TO_HOST, ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "an asynchronous copy cannot be from host to host");
    const CopyOperand to = Operand(dst);
    const CopyOperand from = Operand(src);
    const bool waits = to.is_pageable() || from.is_pageable();
    const StreamPtr queue = waits ? ResolveStream(stream) : nullptr;
    Submit(stream, CheckedCopy(to, destMax, from, count, kind));
    if (waits) Synchronize({EndOf(queue)});
  });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return Call(__func__, [&] {
    RequireNoStrictCapture();
    CheckedFill(Operand(devPtr), maxCount, value, count)();
  });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return Call(__func__,
              [&] { Submit(stream, CheckedFill(Operand(devPtr), maxCount, value, count)); });
}
