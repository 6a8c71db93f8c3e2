// The register tile at the heart of matrix products and attention.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace infini::cpu {

// With `kPaired`, each f32 of a factor is really two bf16.
template <int kRows, int kVectors, bool kPaired = false>
struct Tile {
  Vec sums[kRows][kVectors];

  // Calls `visit(sum, row, column)`, where `column` counts floats.
  template <typename Visit>
  INFINI_INLINE void ForEach(Visit visit) {
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      INFINI_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[row][v], Index{row}, v * kLanes);
    }
  }

  INFINI_INLINE void Clear() {
    ForEach([](Vec& sum, Index, Index) { sum = Vec{}; });
  }
  INFINI_INLINE void LoadFrom(const float* from, Index stride) {
    ForEach([=](Vec& sum, Index row, Index column) { sum = Load(from + row * stride + column); });
  }
  INFINI_INLINE void StoreTo(float* to, Index stride) {
    ForEach([=](Vec& sum, Index row, Index column) { Store(to + row * stride + column, sum); });
  }

  // Adds the outer product of scalars that lie `stride` apart and a dense run of vectors.
  INFINI_INLINE void Add(const float* scalars, Index stride, const float* vectors) {
    Vec factors[kVectors];
    INFINI_UNROLL
    for (int v = 0; v < kVectors; ++v) factors[v] = Load(vectors + v * kLanes);
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec scalar = SplatBits(scalars + row * stride);
      INFINI_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = AddTerms<kPaired>(sums[row][v], scalar, factors[v]);
    }
  }
};

}  // namespace infini::cpu
