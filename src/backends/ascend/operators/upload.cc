#include "backends/ascend/operators/upload.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <list>
#include <map>
#include <mutex>

#include "backends/ascend/runtime.h"

namespace infini::ascend {
namespace {

constexpr std::size_t kSmallestBlock = std::size_t{64} << 10;
// A caller that is further ahead of the device waits for it.
constexpr std::size_t kMostPending = 8;
constexpr unsigned int kWithoutTiming = 2;

struct Block {
  std::size_t size;
  void* memory = nullptr;
  // Follows the latest copy from it.
  rt::runtime::Event copied = nullptr;
  bool is_used = false;
};

// A device's blocks, the one used longest ago first. They last as long as the process.
struct Pool {
  std::list<Block>::iterator Find(std::size_t size) {
    auto oldest = blocks.end();
    std::size_t pending = 0;
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
      if (block->size < size) continue;
      if (!block->is_used || Runtime().IsEventDone(block->copied)) return block;
      if (pending++ == 0) oldest = block;
    }
    if (pending < kMostPending) {
      return blocks.insert(blocks.end(), {std::bit_ceil(std::max(size, kSmallestBlock))});
    }
    Runtime().SynchronizeEvent(oldest->copied);
    return oldest;
  }

  std::mutex mutex;
  std::list<Block> blocks;
};

Pool& PoolOf(int device) {
  static std::mutex mutex;
  static auto* pools = new std::map<int, Pool>;
  const std::scoped_lock lock(mutex);
  return (*pools)[device];
}

}  // namespace

Tensor Upload(Steps& steps, std::span<const std::int32_t> words) {
  Tensor out = steps.Temp({words.size()}, DataType::kInt32);
  Pool& pool = PoolOf(out.device().index());
  const std::scoped_lock lock(pool.mutex);
  const auto block = pool.Find(words.size_bytes());
  if (block->memory == nullptr) block->memory = Runtime().AllocateHost(block->size);
  if (block->copied == nullptr) block->copied = Runtime().CreateEvent(kWithoutTiming);
  std::memcpy(block->memory, words.data(), words.size_bytes());
  void* stream = steps.launch().stream();
  Runtime().CopyAsync(out.data(), block->memory, words.size_bytes(),
                      rt::runtime::kMemcpyHostToDevice, stream);
  Runtime().RecordEvent(block->copied, stream);
  block->is_used = true;
  pool.blocks.splice(pool.blocks.end(), pool.blocks, block);
  return out;
}

}  // namespace infini::ascend
