// Integers that compare as values rank, and the running sums that turn counts into ranks.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/reduce.h"

namespace infini::gpu {

using Key = std::uint64_t;

// Grows with `value`, and is the same for both zeros. For -inf it is still above 0.
GPU_INLINE std::uint32_t OrderedBits(float value) {
  const std::uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

template <typename T>
struct RunningSum {
  // Of the threads before this one; exactly 0 if they all gave 0.
  T before;
  T total;
};

// Every thread of the block calls it. The order of the additions is fixed.
template <typename T>
GPU_INLINE RunningSum<T> BlockScan(T value) {
  __shared__ T totals[32];
  RunningSum<T> sum{0, value};
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2) {
    const T other = ShuffleWords(sum.total, mask);
    if ((threadIdx.x & mask) != 0) sum.before += other;
    sum.total += other;
  }
  if (blockDim.x == 32) return sum;
  if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = sum.total;
  __syncthreads();
  sum.total = 0;
  for (unsigned int group = 0; group < blockDim.x / 32; ++group) {
    if (group == threadIdx.x / 32) sum.before += sum.total;
    sum.total += totals[group];
  }
  __syncthreads();
  return sum;
}

}  // namespace infini::gpu
