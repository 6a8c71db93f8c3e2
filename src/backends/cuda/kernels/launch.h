// Launching a kernel, and the index arithmetic that every kernel needs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/device.h"
#include "backends/cuda/error.h"
#include "backends/cuda/vendor.h"
#include "infini/ops/types.h"
#include "runtime/launch.h"
#include "runtime/views.h"

#define GPU_INLINE __device__ __forceinline__
#define GPU_HOST_INLINE __host__ __device__ __forceinline__

// Declares the block's `Grid::shared_bytes` as `unsigned char name[]`, 16-byte aligned.
#define GPU_DYNAMIC_SHARED(name) extern __shared__ __align__(16) unsigned char name[]

// Launch bounds that leave registers for `blocks` blocks a multiprocessor. Other vendors' register
// files differ, and so does the meaning of the second argument.
#ifdef INFINI_GPU_NVIDIA
#define GPU_RESIDENT_BLOCKS(threads, blocks) __launch_bounds__(threads, blocks)
#else
#define GPU_RESIDENT_BLOCKS(threads, blocks) __launch_bounds__(threads)
#endif

// HIP counts a grid's threads in 32 bits, which this respects for blocks of up to 1024.
#ifndef INFINI_GPU_MOST_BLOCKS
#define INFINI_GPU_MOST_BLOCKS (1 << 21)
#endif

namespace infini::gpu {

using Index = std::int64_t;
using ops::DataType;
using ops::Tensor;
using rt::Count;
using rt::Extent;
using rt::Rank;

// A block size that every vendor allows.
inline constexpr int kThreads = 256;

// Kernels cooperate in groups of this many lanes, whatever the hardware's warp width.
inline constexpr int kGroupLanes = 32;

template <typename T>
GPU_HOST_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
GPU_HOST_INLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
GPU_HOST_INLINE constexpr T Clamp(T value, T lowest, T highest) {
  return Min(Max(value, lowest), highest);
}

GPU_HOST_INLINE constexpr Index CeilDiv(Index count, Index unit) {
  return (count + unit - 1) / unit;
}

GPU_HOST_INLINE constexpr Index RoundUp(Index count, Index unit) {
  return CeilDiv(count, unit) * unit;
}

// Enough blocks for `items`, up to a cap, so the kernel must stride over its grid.
inline unsigned BlocksFor(Index items, Index per_block = kThreads) {
  return static_cast<unsigned>(Min(CeilDiv(items, per_block), Index{INFINI_GPU_MOST_BLOCKS}));
}

// Of a one-dimensional launch.
GPU_INLINE Index ThreadIndex() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
GPU_INLINE Index ThreadCount() { return Index{gridDim.x} * blockDim.x; }

struct Grid {
  Grid(dim3 blocks, dim3 threads = dim3(kThreads), std::size_t shared_bytes = 0)
      : blocks(blocks), threads(threads), shared_bytes(shared_bytes) {}
  Grid(Index blocks, Index threads = kThreads, std::size_t shared_bytes = 0)
      : Grid(dim3(static_cast<unsigned>(blocks)), dim3(static_cast<unsigned>(threads)),
             shared_bytes) {}

  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes;
};

// Queues `kernel` on the call's stream. An empty grid is no work, not an error.
template <typename... Parameters, typename... Arguments>
void LaunchKernel(void (*kernel)(Parameters...), const Grid& grid, const rt::Launch& launch,
                  const Arguments&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
  const auto stream = static_cast<Stream>(launch.stream());
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, stream>>>(
      static_cast<Parameters>(arguments)...);
  CheckLaunch();
}

}  // namespace infini::gpu
