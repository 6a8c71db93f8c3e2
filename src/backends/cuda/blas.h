// Batched matrix products on the vendor's BLAS.
#pragma once

#include <cstdint>

#include "infini/rt/tensor_view.h"
#include "runtime/launch.h"

namespace infini::gpu {

// Sizes are `int` there, and this leaves the library room to round them up.
inline constexpr std::int64_t kLargestBlasSize = std::int64_t{1} << 30;

// Whether the last two axes are a row-major or column-major matrix, and no batch runs backwards.
bool HasBlasLayout(const rt::TensorView& matrices);

bool BlasMultipliesInt8();

// Whether factors of this float dtype can have f32 sums and a result of their own dtype. That
// result can always be f32.
bool BlasRoundsTo(rt::DataType dtype);

// This thread's handle for the call's device, set to the call's stream.
class Blas {
 public:
  explicit Blas(rt::Launch& launch);

  // `out [..., M, N] = alpha * x [..., M, K] @ y [..., N, K].T + beta * out`. The three have equal
  // ranks and BLAS layouts, and batch axes of length 1 broadcast. For int8, `out` is int32.
  void Multiply(const rt::TensorView& x, const rt::TensorView& y, const rt::TensorView& out,
                float alpha, float beta) const;

 private:
  void* handle_;
};

}  // namespace infini::gpu
