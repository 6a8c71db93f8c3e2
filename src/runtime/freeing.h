// What the accelerators' runtimes share in freeing things that queued work may still use.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>

#include "infini/error.h"

namespace infini::rt {

// A failed wait reports earlier work. The resource still goes: nobody will ask again.
template <typename Wait, typename Release>
void ReleaseAfter(const Wait& wait, const Release& release) {
  try {
    wait();
  } catch (const Error&) {
    release();
    throw;
  }
  release();
}

// The devices that have been given work on each pinned block. A free waits for those alone: another
// device may be in a collective that is waiting for the freeing thread.
class PinnedUsers {
 public:
  void Add(const void* block, std::size_t size, int device) {
    const std::scoped_lock lock(mutex_);
    const char* start = static_cast<const char*>(block);
    by_end_[start + size] = {start, {device}};
  }

  void NoteUse(const void* address, int device) {
    const std::scoped_lock lock(mutex_);
    const auto found = Find(address);
    if (found != by_end_.end()) found->second.devices.insert(device);
  }

  std::set<int> Remove(const void* block) {
    const std::scoped_lock lock(mutex_);
    const auto found = Find(block);
    if (found == by_end_.end() || found->second.start != block) return {};
    return by_end_.extract(found).mapped().devices;
  }

 private:
  struct Block {
    const void* start;
    std::set<int> devices;
  };
  using Blocks = std::map<const void*, Block>;

  Blocks::iterator Find(const void* address) {
    const auto found = by_end_.upper_bound(address);
    return found != by_end_.end() && found->second.start <= address ? found : by_end_.end();
  }

  std::mutex mutex_;
  Blocks by_end_;
};

}  // namespace infini::rt
