// The language of device files. A vendor's runtime header sets the STANDIN_ macros and includes it.
#pragma once

#include <math.h>
#include <string.h>

#include <type_traits>

#pragma GCC visibility push(default)
#include "standin/emulator.h"
#pragma GCC visibility pop
#include "standin/intrinsics.h"

#define __host__
#define __device__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

static const auto& threadIdx = standin::gpu::position.thread;
static const auto& blockIdx = standin::gpu::position.block;
static const auto& blockDim = standin::gpu::position.block_size;
static const auto& gridDim = standin::gpu::position.grid_size;
inline constexpr int warpSize = standin::gpu::Model STANDIN_MODEL.warp_size;

namespace standin::gpu {

template <typename Function>
struct Closure final : Invocation {
  explicit Closure(const Function& function) : function(function) {}
  void Run() const override { function(); }
  Function function;
};

template <typename Bind>
struct BoundLaunch {
  Launch launch;
  Bind bind;
};

// `kernel<<<shape>>>(arguments)` is rewritten to `kernel ->* Configure(shape)(arguments)`.
struct Configure {
  Configure(dim3 grid, dim3 block, size_t shared_bytes = 0, STANDIN_STREAM stream = nullptr)
      : launch{STANDIN_MODEL,
               {grid.x, grid.y, grid.z},
               {block.x, block.y, block.z},
               shared_bytes,
               stream} {}

  template <typename... Arguments>
  auto operator()(const Arguments&... arguments) const {
    const auto bind = [&](auto freeze) { return freeze(arguments...); };
    return BoundLaunch<decltype(bind)>{launch, bind};
  }

  Launch launch;
};

template <typename... Parameters>
struct Freeze {
  const Invocation* operator()(Parameters... values) const {
    return new Closure([kernel = kernel, values...] { kernel(values...); });
  }
  void (*kernel)(Parameters...);
};

template <typename Bind, typename... Parameters>
void operator->*(void (*kernel)(Parameters...), const BoundLaunch<Bind>& bound) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel's parameters are too large");
  static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                "a kernel's parameters are copied as bytes");
  LaunchKernel(STANDIN_LAUNCH_NAME, bound.launch, reinterpret_cast<const void*>(kernel),
               bound.bind(Freeze<Parameters...>{kernel}));
}

template <typename T>
T Shuffled(Shuffle kind, std::uint64_t mask, int mask_bits, T value, int operand, int width) {
  static_assert(std::is_arithmetic_v<T>, "only numbers can be shuffled");
  std::uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = ShuffleBits(kind, mask, mask_bits, bits, operand, width);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

}  // namespace standin::gpu

inline void __syncthreads(int line = __builtin_LINE()) { standin::gpu::Barrier(line, false); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return standin::gpu::Barrier(line, vote != 0);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(vote, line) > 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(!vote, line) == 0;
}
inline size_t __cvta_generic_to_shared(const void* pointer) {
  return standin::gpu::SharedAddress(pointer);
}

#if STANDIN_MASK_BITS == 0
#define STANDIN_SHUFFLE(name, kind)                                                               \
  template <typename T>                                                                           \
  T name(T value, int operand, int width = warpSize) {                                            \
    return standin::gpu::Shuffled(standin::gpu::Shuffle::kind, ~0ULL, 64, value, operand, width); \
  }
inline unsigned long long __ballot(int vote) { return standin::gpu::Ballot(~0ULL, 64, vote != 0); }
inline int __any(int vote) { return __ballot(vote) != 0; }
inline int __all(int vote) { return __ballot(!vote) == 0; }
#else
using StandinMask = std::conditional_t<STANDIN_MASK_BITS == 32, unsigned, unsigned long long>;
#define STANDIN_SHUFFLE(name, kind)                                                            \
  template <typename T>                                                                        \
  T name##_sync(StandinMask mask, T value, int operand, int width = warpSize) {                \
    return standin::gpu::Shuffled(standin::gpu::Shuffle::kind, mask, STANDIN_MASK_BITS, value, \
                                  operand, width);                                             \
  }
inline StandinMask __ballot_sync(StandinMask mask, int vote) {
  return standin::gpu::Ballot(mask, STANDIN_MASK_BITS, vote != 0);
}
inline int __any_sync(StandinMask mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(StandinMask mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline void __syncwarp(StandinMask mask = ~StandinMask{0}) { __ballot_sync(mask, 0); }
#endif
STANDIN_SHUFFLE(__shfl, kIndex)
STANDIN_SHUFFLE(__shfl_up, kUp)
STANDIN_SHUFFLE(__shfl_down, kDown)
STANDIN_SHUFFLE(__shfl_xor, kXor)
