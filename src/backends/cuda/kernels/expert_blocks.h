// Entries sorted by their experts on the device, as by `moe_align_block_size`.
#pragma once

#include "backends/cuda/kernels/launch.h"

namespace infini::gpu {

// Both are dense int32, in scratch memory.
struct ExpertBlocks {
  // `[blocks, block size]`: positions in `ids`, padded with their count.
  Tensor entries;
  // `[blocks]`; negative for a block that is not used.
  Tensor experts;
};

// `ids` is `[T, J]`. A negative one is dropped, and one past the experts is the last.
ExpertBlocks SortByExpert(const Tensor& ids, Index experts, Index block_size, rt::Launch& launch);

}  // namespace infini::gpu
