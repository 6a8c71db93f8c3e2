// Lets the last of several blocks finish their common work, which spares a second launch.
#pragma once

#include "backends/cuda/kernels/launch.h"

namespace infini::gpu {

// Counts blocks in scratch memory that nothing has cleared, as that would be a launch too. The
// first to arrive stamps the upper 56 bits, and the last wipes the stamp. Whatever the memory held
// before is not the stamp, which as floats is made of signalling NaNs that no arithmetic gives.
class Arrivals {
 public:
  static constexpr int kMostBlocks = 255;

  // Every thread of each of the `blocks` calls it once. True in the last block, which then sees
  // what the others wrote before.
  GPU_INLINE bool IsLast(int blocks) {
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
      for (Word seen = 0; (seen & ~Word{kMostBlocks}) != kStamp;) {
        const Word found = atomicCAS(&word_, seen, kStamp);
        seen = found == seen ? kStamp : found;
      }
      is_last = atomicAdd(&word_, Word{1}) == kStamp + blocks - 1;
      if (is_last) atomicExch(&word_, Word{0});
    }
    __syncthreads();
    if (is_last) __threadfence();
    return is_last;
  }

 private:
  using Word = unsigned long long;  // NOLINT(google-runtime-int): the type of the vendors' atomics.
  static constexpr Word kStamp = 0xff93fd6b7fa5c300;

  Word word_;
};

}  // namespace infini::gpu
