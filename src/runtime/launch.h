#pragma once

#include <cstddef>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::rt {

class Arena;

// One operator call as its kernel sees it: where it runs, and memory for its temporaries.
class INFINI_EXPORT Launch {
 public:
  Launch(Device device, void* stream, void* workspace = nullptr, std::size_t workspace_size = 0)
      : device_(device), stream_(stream), workspace_(workspace), workspace_size_(workspace_size) {}
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() {
    if (arena_ != nullptr) ReturnArena();
  }

  const Device& device() const { return device_; }
  void* stream() const { return stream_; }

  // Uninitialised device memory, 64-byte aligned, for work that this call queues on its stream.
  void* ScratchBytes(std::size_t count, std::size_t element_size = 1);

  template <typename T>
  T* Scratch(std::size_t count) {
    return static_cast<T*>(ScratchBytes(count, sizeof(T)));
  }

 private:
  void ReturnArena() noexcept;

  Device device_;
  void* stream_;
  void* workspace_;
  std::size_t workspace_size_;
  Arena* arena_ = nullptr;
};

// Frees the scratch memory of a stream that is being destroyed.
void ReleaseScratch(Device::Type type, void* stream);

}  // namespace infini::rt
