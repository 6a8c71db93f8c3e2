#pragma once

#include <mutex>
#include <unordered_map>

namespace infini::rt {

// The device of each stream and event that a runtime has made.
class HandleOwners {
 public:
  void Add(void* handle, int device) {
    const std::scoped_lock lock(mutex_);
    devices_[handle] = device;
  }

  void Remove(void* handle) {
    const std::scoped_lock lock(mutex_);
    devices_.erase(handle);
  }

  // -1 for null and for others' handles, which belong to the current device.
  int operator[](void* handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = devices_.find(handle);
    return found == devices_.end() ? -1 : found->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<void*, int> devices_;
};

}  // namespace infini::rt
