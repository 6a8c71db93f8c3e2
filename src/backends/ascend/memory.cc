#include "backends/ascend/memory.h"

#include <acl/acl.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "backends/ascend/context.h"
#include "backends/ascend/error.h"
#include "runtime/freeing.h"

namespace infini::ascend {
namespace {

constexpr std::size_t kRelayBytes = std::size_t{16} << 20;

rt::PinnedUsers& Pinned() {
  static auto* users = new rt::PinnedUsers;
  return *users;
}

bool IsHost(Location location) { return location.device == kNoDevice; }

aclrtMemcpyKind Direction(Location to, Location from) {
  if (IsHost(from)) return ACL_MEMCPY_HOST_TO_DEVICE;
  return IsHost(to) ? ACL_MEMCPY_DEVICE_TO_HOST : ACL_MEMCPY_DEVICE_TO_DEVICE;
}

bool CrossesDevices(Location to, Location from) {
  return !IsHost(to) && !IsHost(from) && to.device != from.device;
}

bool EnablePeerAccess(int device, int peer) {
  static std::mutex mutex;
  static auto* enabled = new std::set<std::pair<int, int>>;
  const std::scoped_lock lock(mutex);
  if (enabled->contains({device, peer})) return true;
  const OnDevice scope(device);
  std::int32_t linked = 0;
  INFINI_ACL(aclrtDeviceCanAccessPeer, &linked, device, peer);
  if (linked == 0 || !Succeeded(aclrtDeviceEnablePeerAccess(peer, 0))) return false;
  enabled->emplace(device, peer);
  return true;
}

void CopyNow(void* dst, Location to, const void* src, Location from, std::size_t size) {
  if (IsHost(to) && IsHost(from)) {
    std::memmove(dst, src, size);
  } else if (!CrossesDevices(to, from) || (EnablePeerAccess(to.device, from.device) &&
                                           EnablePeerAccess(from.device, to.device))) {
    const OnDevice scope(IsHost(to) ? from.device : to.device);
    INFINI_ACL(aclrtMemcpy, dst, size, src, size, Direction(to, from));
  } else {
    const Location host = {kNoDevice, true};
    std::vector<char> relay(std::min(size, kRelayBytes));
    for (std::size_t done = 0; done < size; done += relay.size()) {
      const std::size_t piece = std::min(relay.size(), size - done);
      CopyNow(relay.data(), host, static_cast<const char*>(src) + done, from, piece);
      CopyNow(static_cast<char*>(dst) + done, to, relay.data(), host, piece);
    }
  }
}

}  // namespace

Location Locate(const void* address) {
  aclrtPtrAttributes attributes{};
  // Some drivers refuse an address that is not theirs.
  if (!Succeeded(aclrtPointerGetAttributes(address, &attributes))) return {kNoDevice, true};
  const aclrtMemLocation& location = attributes.location;
  if (location.type == ACL_MEM_LOCATION_TYPE_DEVICE) return {static_cast<int>(location.id), false};
  return {kNoDevice, location.type != ACL_MEM_LOCATION_TYPE_HOST};
}

void SynchronizeDevice(int device) {
  const OnDevice scope(device);
  INFINI_ACL(aclrtSynchronizeDevice);
}

void* AllocatePinned(std::size_t size) {
  const int device = BindThread();
  void* memory = nullptr;
  INFINI_ACL(aclrtMallocHost, &memory, size);
  Pinned().Add(memory, size, device);
  return memory;
}

void FreeAfterWork(void* ptr) {
  const OnDevice scope(Locate(ptr).device);
  rt::ReleaseAfter([] { INFINI_ACL(aclrtSynchronizeDevice); }, [&] { INFINI_ACL(aclrtFree, ptr); });
}

void FreeHostAfterWork(void* ptr) {
  const std::set<int> devices = Pinned().Remove(ptr);
  const OnDevice scope(devices.empty() ? kNoDevice : *devices.begin());
  rt::ReleaseAfter([&] { std::ranges::for_each(devices, SynchronizeDevice); },
                   [&] { INFINI_ACL(aclrtFreeHost, ptr); });
}

void CopyAfterWork(void* dst, const void* src, std::size_t size) {
  const Location to = Locate(dst);
  const Location from = Locate(src);
  for (const int device : std::set{ThreadDevice(), to.device, from.device}) {
    if (device != kNoDevice) SynchronizeDevice(device);
  }
  CopyNow(dst, to, src, from, size);
}

void QueueCopy(void* dst, const void* src, std::size_t size, void* stream) {
  const Location to = Locate(dst);
  const Location from = Locate(src);
  // ACL cannot queue these, and pageable memory is the caller's again once the call returns.
  if (to.pageable || from.pageable || (IsHost(to) && IsHost(from)) || CrossesDevices(to, from)) {
    INFINI_ACL(aclrtSynchronizeStream, stream);
    CopyNow(dst, to, src, from, size);
  } else {
    Pinned().NoteUse(IsHost(to) ? dst : src, ThreadDevice());
    INFINI_ACL(aclrtMemcpyAsync, dst, size, src, size, Direction(to, from), stream);
  }
}

void SetAfterWork(void* ptr, int value, std::size_t size) {
  const OnDevice scope(Locate(ptr).device);
  INFINI_ACL(aclrtSynchronizeDevice);
  INFINI_ACL(aclrtMemset, ptr, size, value, size);
}

void QueueSet(void* ptr, int value, std::size_t size, void* stream) {
  Pinned().NoteUse(ptr, ThreadDevice());
  INFINI_ACL(aclrtMemsetAsync, ptr, size, value, size, stream);
}

}  // namespace infini::ascend
