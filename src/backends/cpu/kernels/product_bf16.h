// bf16 products by AVX512-BF16, which multiplies and sums the two values in each 32-bit lane. The
// blocked product moves such a pair as if it were one f32.
#pragma once

#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/tile.h"

namespace infini::cpu {

// False, with nothing done, where the instruction is absent or would not pay.
bool MultiplyAsPairs(const Product& product);

#ifdef __AVX512BF16__
template <int kRows, int kVectors>
struct PairTile : Tile<kRows, kVectors> {
  INFINI_INLINE void Add(const float* scalars, Index stride, const float* vectors) {
    this->ForEach([=](Vec& sum, Index row, Index column) {
      const BitVec pair = BitVec{} + LoadAs<std::uint32_t>(scalars + row * stride);
      sum =
          _mm512_dpbf16_ps(sum, std::bit_cast<__m512bh>(pair), LoadAs<__m512bh>(vectors + column));
    });
  }
};
#else
template <int kRows, int kVectors>
using PairTile = Tile<kRows, kVectors>;
#endif

}  // namespace infini::cpu
