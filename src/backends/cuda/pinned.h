#pragma once

#include <cstddef>
#include <map>
#include <mutex>

namespace infini::gpu {

// Pinned host memory. The vendor's free waits for every device that the process uses, and one of
// them may be in a collective that waits for the freeing thread. So a block that may not go back to
// the vendor is kept, for a later allocation.
class PinnedBlocks {
 public:
  // With `may_be_kept`, the size is rounded up, which bounds the kinds of block there are to keep.
  void* Allocate(std::size_t size, bool may_be_kept);
  // No work may be using the block.
  void Free(void* block, bool keep);

 private:
  std::mutex mutex_;
  std::map<void*, std::size_t> lent_;
  std::multimap<std::size_t, void*> kept_;
};

}  // namespace infini::gpu
