// Allocation, copies and fills. A call returns as early as CUDA allows it to.
#include <atomic>
#include <cstring>

#include "emulator/pages.h"
#include "state.h"

namespace standin::gpu {
namespace {

constexpr int kInferredKind = 4;

std::atomic<bool (*)()> collective_lacks_a_rank = nullptr;

// One side of a copy or fill, as it was when the call was made.
class Range {
 public:
  Range(const void* address, std::size_t size)
      : address_(const_cast<void*>(address)), allocation_(Find(address)) {
    Require(address != nullptr, kInvalidValue, "an address is null");
    Require(!allocation_ || size <= allocation_->base + allocation_->size -
                                        reinterpret_cast<std::uintptr_t>(address),
            kInvalidValue, "the range passes its allocation's end");
  }

  bool is_pageable() const { return !allocation_; }
  bool is_on_device() const { return allocation_ && allocation_->space == Space::kDevice; }

  void* Bytes() const {
    if (allocation_ && !Find(address_)) throw std::runtime_error("the memory has been freed");
    return address_;
  }

 private:
  void* address_;
  std::optional<Allocation> allocation_;
};

void RequireStart(Space space, void* address) {
  const auto allocation = Find(address);
  Require(allocation && allocation->space == space &&
              allocation->base == reinterpret_cast<std::uintptr_t>(address),
          kInvalidValue, "not the start of such an allocation");
}

void SubmitCopy(void* to, const void* from, std::size_t size, int kind, void* stream,
                bool is_async) {
  if (size == 0) return;
  const Range target(to, size);
  const Range source(from, size);
  const int actual = (target.is_on_device() ? 1 : 0) + (source.is_on_device() ? 2 : 0);
  Require(kind == kInferredKind || kind == actual, kInvalidValue,
          "the kind does not match the addresses");
  const bool is_captured = IsCapturing(stream);
  if (source.is_pageable() && target.is_on_device() && !is_captured) {
    if (!is_async) SynchronizeStream(stream);
    const auto staged = std::make_shared<std::string>(static_cast<const char*>(from), size);
    Submit(stream, [=] { std::memcpy(target.Bytes(), staged->data(), size); });
    return;
  }
  Submit(stream, [=] { std::memmove(target.Bytes(), source.Bytes(), size); });
  const bool waits = is_async ? target.is_pageable() || actual == 0 : actual != 3;
  if (waits && !is_captured) SynchronizeStream(stream);
}

void* AllocateOn(int device, Space space, std::size_t size) {
  NoteAllocation();
  if (size == 0) return nullptr;
  void* address = Allocate(space, device, size, space == Space::kDevice ? &kDevicePages : nullptr);
  Require(address != nullptr, kOutOfMemory, "out of memory");
  return address;
}

}  // namespace

void WatchCollectives(bool (*one_lacks_a_rank)()) { collective_lacks_a_rank = one_lacks_a_rank; }

void NoteAllocation() {
  RequireNoCapture();
  const auto lacks_a_rank = collective_lacks_a_rank.load();
  if (lacks_a_rank != nullptr && lacks_a_rank()) Count("allocations that could hang");
}

void* AllocateMemory(Space space, std::size_t size) {
  return AllocateOn(DeviceOfStream(nullptr), space, size);
}

// CUDA says only that this may wait, so here it never does.
void FreeMemory(Space space, void* address) {
  RequireNoCapture();
  if (address == nullptr) return;
  RequireStart(space, address);
  Free(space, address);
}

void* AllocateInStream(std::size_t size, void* stream) {
  return AllocateOn(DeviceOfStream(stream), Space::kDevice, size);
}

void FreeInStream(void* address, void* stream) {
  RequireNoCapture();
  if (address == nullptr) return;
  RequireStart(Space::kDevice, address);
  Submit(stream, [address] {
    if (!Free(Space::kDevice, address)) throw std::runtime_error("memory was freed twice");
  });
}

void Copy(void* to, const void* from, std::size_t size, int kind) {
  SubmitCopy(to, from, size, kind, nullptr, false);
}

void CopyInStream(void* to, const void* from, std::size_t size, int kind, void* stream) {
  SubmitCopy(to, from, size, kind, stream, true);
}

void Fill(void* to, int value, std::size_t size, void* stream) {
  if (size == 0) return;
  const Range target(to, size);
  Require(!target.is_pageable(), kInvalidValue, "the memory is not the runtime's");
  Submit(stream, [=] { std::memset(target.Bytes(), value, size); });
}

}  // namespace standin::gpu
