// Allocation, copies and fills. The blocking calls wait for no queue, since no document says that
// they do.
#include <cstring>

#include "state.h"

namespace standin::cnrt {
namespace {

void* AllocateOrRefuse(Space space, std::size_t bytes, cnrtRet_t full) {
  RequireNoCapture();
  Require(bytes != 0, cnrtErrorArgsInvalid, "the size is 0");
  void* address = Allocate(space, OpenDevice(), bytes);
  Require(address != nullptr, full, "out of memory");
  return address;
}

void FreeOrRefuse(Space space, void* address) {
  RequireNoCapture();
  Require(address == nullptr || Free(space, address), cnrtErrorCndrvFuncCall,
          "not the start of such an allocation");
}

Work Copying(const CopyOperand& to, const CopyOperand& from, std::size_t bytes) {
  Require(!to.is_null() && !from.is_null(), cnrtErrorArgsInvalid, "an address is null");
  return [=] { std::memmove(to.Bytes(bytes), from.Bytes(bytes), bytes); };
}

// The vendor leaves the result of a wrong direction open, so that is a fault.
Work CopyingOnDevice(void* dst, void* src, std::size_t bytes, cnrtMemTransDir_t direction) {
  const CopyOperand to(dst);
  const CopyOperand from(src);
  Require(direction <= cnrtMemcpyDevToHost, cnrtErrorMemcpyDirectionInvalid,
          "the stand-in copies only to, from and within a device");
  const int device = OpenDevice();
  if (to.device() != (direction == cnrtMemcpyDevToHost ? -1 : device) ||
      from.device() != (direction == cnrtMemcpyHostToDev ? -1 : device)) {
    throw std::logic_error("the direction and the current device do not match the addresses");
  }
  return Copying(to, from, bytes);
}

Work Filling(void* ptr, int value, std::size_t bytes) {
  const CopyOperand to(ptr);
  Require(to.device() == OpenDevice(), cnrtErrorArgsInvalid, "not memory of the current device");
  return [=] { std::memset(to.Bytes(bytes), value, bytes); };
}

}  // namespace
}  // namespace standin::cnrt

using namespace standin;
using namespace standin::cnrt;

cnrtRet_t cnrtMalloc(void** ptr, size_t bytes) {
  return Entry(__func__,
               [&] { Out(ptr) = AllocateOrRefuse(Space::kDevice, bytes, cnrtErrorNoMem); });
}

cnrtRet_t cnrtHostMalloc(void** ptr, size_t bytes) {
  return Entry(__func__,
               [&] { Out(ptr) = AllocateOrRefuse(Space::kPinned, bytes, cnrtErrorSysNoMem); });
}

cnrtRet_t cnrtFree(void* ptr) {
  return Entry(__func__, [&] { FreeOrRefuse(Space::kDevice, ptr); });
}

cnrtRet_t cnrtFreeHost(void* ptr) {
  return Entry(__func__, [&] { FreeOrRefuse(Space::kPinned, ptr); });
}

cnrtRet_t cnrtMemGetInfo(size_t* free, size_t* total) {
  return Entry(__func__, [&] {
    Out(free) = kDeviceCapacity - BytesInUse(OpenDevice());
    Out(total) = kDeviceCapacity;
  });
}

cnrtRet_t cnrtPointerGetAttributes(cnrtPointerAttributes_t* attributes, const void* ptr) {
  return Entry(__func__, [&] {
    const CopyOperand operand(ptr);
    const cnrtMemType_t on_host = operand.is_pageable() ? cnrtMemTypeUnregistered : cnrtMemTypeHost;
    Out(attributes) = {operand.device() >= 0 ? cnrtMemTypeDevice : on_host, operand.device()};
  });
}

cnrtRet_t cnrtMemcpy(void* dst, void* src, size_t bytes, cnrtMemTransDir_t direction) {
  return Entry(__func__, [&] { CopyingOnDevice(dst, src, bytes, direction)(); });
}

// Pageable memory too is read and written only when the queue gets there.
cnrtRet_t cnrtMemcpyAsync_V3(void* dst, void* src, size_t bytes, cnrtQueue_t queue,
                             cnrtMemTransDir_t direction) {
  return Entry(__func__, [&] { Submit(queue, CopyingOnDevice(dst, src, bytes, direction)); });
}

cnrtRet_t cnrtMemcpyPeer(void* dst, int dst_device, void* src, int src_device, size_t bytes) {
  return Entry(__func__, [&] {
    const CopyOperand to(dst);
    const CopyOperand from(src);
    Require(to.device() == dst_device && from.device() == src_device, cnrtErrorArgsInvalid,
            "an address is not on the device that is named");
    Require(AreLinked(dst_device, src_device), cnrtErrorCndrvFuncCall,
            "the devices are not linked");
    Copying(to, from, bytes)();
  });
}

cnrtRet_t cnrtMemset(void* ptr, int value, size_t bytes) {
  return Entry(__func__, [&] { Filling(ptr, value, bytes)(); });
}

cnrtRet_t cnrtMemsetAsync(void* ptr, int value, size_t bytes, cnrtQueue_t queue) {
  return Entry(__func__, [&] { Submit(queue, Filling(ptr, value, bytes)); });
}
