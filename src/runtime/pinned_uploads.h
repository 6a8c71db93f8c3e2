#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <span>

#include "runtime/device_runtime.h"
#include "runtime/launch.h"

namespace infini::rt {

// Copies of an operator's host values, through pinned blocks. Those are never freed, since a free
// waits for the device.
class PinnedUploads {
 public:
  explicit PinnedUploads(DeviceRuntime& runtime) : runtime_(&runtime) {}

  // Reads `bytes` before it returns. The call's stream must not be in a capture.
  void Queue(void* to, std::span<const std::byte> bytes, const Launch& launch) {
    Pool& pool = PoolOf(launch.device().index());
    const std::scoped_lock lock(pool.mutex);
    const auto block = Find(pool.blocks, bytes.size());
    if (block->memory == nullptr) block->memory = runtime_->AllocateHost(block->size);
    if (block->copied == nullptr) block->copied = runtime_->CreateEvent(kWithoutTiming);
    std::memcpy(block->memory, bytes.data(), bytes.size());
    runtime_->CopyAsync(to, block->memory, bytes.size(), runtime::kMemcpyHostToDevice,
                        launch.stream());
    runtime_->RecordEvent(block->copied, launch.stream());
    block->is_used = true;
    pool.blocks.splice(pool.blocks.end(), pool.blocks, block);
  }

 private:
  static constexpr std::size_t kSmallestBlock = std::size_t{64} << 10;
  // A caller that is further ahead of the device waits for it.
  static constexpr std::size_t kMostPending = 8;
  static constexpr unsigned int kWithoutTiming = 2;

  struct Block {
    std::size_t size;
    void* memory = nullptr;
    // Follows the latest copy from it.
    runtime::Event copied = nullptr;
    bool is_used = false;
  };

  // A device's blocks, the one used longest ago first.
  struct Pool {
    std::mutex mutex;
    std::list<Block> blocks;
  };

  Pool& PoolOf(int device) {
    const std::scoped_lock lock(mutex_);
    return pools_[device];
  }

  std::list<Block>::iterator Find(std::list<Block>& blocks, std::size_t size) const {
    auto oldest = blocks.end();
    std::size_t pending = 0;
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
      if (block->size < size) continue;
      if (!block->is_used || runtime_->IsEventDone(block->copied)) return block;
      if (pending++ == 0) oldest = block;
    }
    if (pending < kMostPending) {
      return blocks.insert(blocks.end(), {std::bit_ceil(std::max(size, kSmallestBlock))});
    }
    runtime_->SynchronizeEvent(oldest->copied);
    return oldest;
  }

  DeviceRuntime* runtime_;
  std::mutex mutex_;
  std::map<int, Pool> pools_;
};

}  // namespace infini::rt
