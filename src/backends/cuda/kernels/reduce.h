// Reductions over a group of lanes and over a block. Every thread of the block must reach each of
// them, since a hardware warp may hold several groups.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/elements.h"

namespace infini::gpu {

struct Sum {
  template <typename T>
  GPU_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

// Of floats, it passes over NaN.
struct Largest {
  GPU_INLINE float operator()(float a, float b) const { return fmaxf(a, b); }

  template <typename T>
  GPU_INLINE T operator()(T a, T b) const {
    return Max(a, b);
  }
};

// Any value made of 32-bit words, as those words.
template <typename T>
struct Words {
  static constexpr int kCount = sizeof(T) / sizeof(std::uint32_t);
  std::uint32_t words[kCount];
};

// The `value` of the lane whose number is this one's xor `mask`.
template <typename T>
GPU_INLINE T ShuffleWords(T value, int mask) {
  auto bits = BitCast<Words<T>>(value);
#pragma unroll
  for (int i = 0; i < Words<T>::kCount; ++i) bits.words[i] = GPU_SHUFFLE_XOR(bits.words[i], mask);
  return BitCast<T>(bits);
}

// Over each run of `kWidth` lanes, all of which get the result. `combine` must commute.
template <int kWidth = kGroupLanes, typename T, typename Combine>
GPU_INLINE T GroupReduce(T value, Combine combine) {
#pragma unroll
  for (int mask = kWidth / 2; mask > 0; mask /= 2) {
    value = combine(value, ShuffleWords(value, mask));
  }
  return value;
}

// Over `threadIdx.x`, apart for each `threadIdx.y`; `blockDim.x` is a multiple of 32. Every thread
// gets the same bits, and may call it again at once.
template <typename T, typename Combine>
GPU_INLINE T BlockReduce(T value, Combine combine) {
  __shared__ Words<T> partials[1024 / kGroupLanes];
  value = GroupReduce(value, combine);
  const unsigned groups = blockDim.x / kGroupLanes;
  if (groups == 1) return value;
  Words<T>* ours = partials + threadIdx.y * groups;
  __syncthreads();
  if (threadIdx.x % kGroupLanes == 0) ours[threadIdx.x / kGroupLanes] = BitCast<Words<T>>(value);
  __syncthreads();
  value = BitCast<T>(ours[0]);
  for (unsigned group = 1; group < groups; ++group) value = combine(value, BitCast<T>(ours[group]));
  return value;
}

}  // namespace infini::gpu
