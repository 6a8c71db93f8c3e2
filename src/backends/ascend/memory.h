// Frees, copies and fills with CUDA's ordering. ACL's own blocking calls wait for no stream.
#pragma once

#include <cstddef>

namespace infini::ascend {

struct Location {
  // `kNoDevice` for the host.
  int device;
  bool pageable;
};

Location Locate(const void* address);

void SynchronizeDevice(int device);

void* AllocatePinned(std::size_t size);
void FreeAfterWork(void* ptr);
void FreeHostAfterWork(void* ptr);

// The direction is taken from the addresses. The queued forms need the stream's device current.
void CopyAfterWork(void* dst, const void* src, std::size_t size);
void QueueCopy(void* dst, const void* src, std::size_t size, void* stream);
void SetAfterWork(void* ptr, int value, std::size_t size);
void QueueSet(void* ptr, int value, std::size_t size, void* stream);

}  // namespace infini::ascend
