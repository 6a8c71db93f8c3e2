// The PTX instructions that we use, for NVIDIA's sm_80 and later.
//
// In a fragment, lane `l` holds columns `l % 4 * 2` and the next of row `l / 4` of each 8 x 8
// matrix. The matrices of A (16 x 16) are upper left, lower left, upper right and lower right;
// those of B, transposed (8 x 16), left and right; those of C (16 x 8), upper and lower.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/kernels/elements.h"

namespace infini::gpu::ptx {

GPU_INLINE std::uint32_t SharedAddress(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// `c += a @ b`, by a whole warp.
template <typename T>
GPU_INLINE void MultiplyAdd(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                            std::uint32_t b1) {
  if constexpr (std::is_same_v<T, Half>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// Four 8 x 8 matrices from shared memory. Lane `l` gives the address of row `l % 8` of matrix
// `l / 8`.
GPU_INLINE void LoadMatrices(std::uint32_t (&to)[4], std::uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}

GPU_INLINE void LoadTransposedMatrices(std::uint32_t (&to)[4], std::uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}

// Starts to fill 16 bytes of shared memory: `bytes` from global memory, and zeros after them.
GPU_INLINE void StartCopy(std::uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(to), "l"(from), "r"(bytes)
               : "memory");
}

// Waits for this thread's copies.
GPU_INLINE void AwaitCopies() { asm volatile("cp.async.wait_all;" : : : "memory"); }

GPU_INLINE float Exp2(float x) {
  float power;
  asm volatile("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// Two elements of a fragment.
template <typename T>
GPU_INLINE std::uint32_t RoundedPair(float first, float second) {
  if constexpr (std::is_same_v<T, Half>) {
    return BitCast<std::uint32_t>(__floats2half2_rn(first, second));
  } else {
    return BitCast<std::uint32_t>(__floats2bfloat162_rn(first, second));
  }
}

}  // namespace infini::gpu::ptx
