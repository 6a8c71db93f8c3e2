// Kernels that break one rule each when `wrong` is set. Each gets 256 floats.
#include RUNTIME_HEADER

namespace {

constexpr unsigned long long kAllLanes = ~0ULL;

__global__ void SkipsABarrier(float* x, bool wrong) {
  if (!wrong || threadIdx.x < 16) __syncthreads();
  x[threadIdx.x] = 1;
}

__global__ void MeetsAnotherBarrier(float* x, bool wrong) {
  if (wrong && threadIdx.x < 16) {
    __syncthreads();
  } else {
    __syncthreads();
  }
  x[threadIdx.x] = 1;
}

__global__ void SkipsAShuffle(float* x, bool wrong) {
  if (!wrong || threadIdx.x != 3) x[threadIdx.x] = __shfl_xor_sync(kAllLanes, 1.0F, 1);
}

__global__ void LeavesItsMask(float* x, bool wrong) {
  x[threadIdx.x] = __shfl_xor_sync(wrong ? 0xFFFF : kAllLanes, 1.0F, 1);
}

__global__ void LoadsMisaligned(float* x, bool wrong) {
  const float4 four = *reinterpret_cast<const float4*>(x + (wrong ? 1 : 4));
  __syncthreads();
  x[threadIdx.x] = four.w + 1;
}

__global__ void ReadsPastTheEnd(float* x, bool wrong) {
  x[threadIdx.x] = x[wrong ? 256 : threadIdx.x] + 1;
}

__global__ void PassesSharedMemory(float* x, bool wrong) {
  extern __shared__ float tile[];
  x[threadIdx.x] = tile[threadIdx.x + (wrong ? 1 : 0)] = 1;
}

__global__ void AssumesAWarpOf32(float* x, bool wrong) {
  float sum = 1.0F / warpSize;
  for (int step = wrong ? 16 : warpSize / 2; step > 0; step /= 2) {
    sum += __shfl_xor_sync(kAllLanes, sum, step);
  }
  x[threadIdx.x] = sum;
}

__global__ void MissesABarrier(float* x, bool wrong) {
  __shared__ float one;
  if (threadIdx.x == 0) one = 1;
  if (!wrong) __syncthreads();
  x[threadIdx.x] *= 0;
  x[threadIdx.x] += one;
}

#ifdef __NVCC__
__global__ void MissesTheWaitForACopy(float* x, bool wrong) {
  __shared__ float tile[256];
  x[threadIdx.x] = 1;
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(&tile[threadIdx.x]));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(x + threadIdx.x));
  asm volatile("cp.async.commit_group;");
  if (!wrong) asm volatile("cp.async.wait_group 0;");
  x[threadIdx.x] = tile[threadIdx.x];
}
#endif

__global__ void __launch_bounds__(128) Bounded() {}

}  // namespace

#define EXPORT extern "C" __attribute__((visibility("default"))) void
#define LAUNCHER(name) \
  EXPORT Launch##name(float* x, bool wrong) { name<<<2, 256, 1024>>>(x, wrong); }
#define ONE_BLOCK_LAUNCHER(name) \
  EXPORT Launch##name(float* x, bool wrong) { name<<<1, 256, 1024>>>(x, wrong); }

LAUNCHER(SkipsABarrier)
LAUNCHER(MeetsAnotherBarrier)
LAUNCHER(SkipsAShuffle)
LAUNCHER(LeavesItsMask)
ONE_BLOCK_LAUNCHER(LoadsMisaligned)
ONE_BLOCK_LAUNCHER(ReadsPastTheEnd)
LAUNCHER(PassesSharedMemory)
LAUNCHER(AssumesAWarpOf32)
LAUNCHER(MissesABarrier)
#ifdef __NVCC__
LAUNCHER(MissesTheWaitForACopy)
#endif

EXPORT LaunchBounded(int x, int y, int threads, int shared_bytes) {
  Bounded<<<dim3(x, y), threads, shared_bytes>>>();
}
