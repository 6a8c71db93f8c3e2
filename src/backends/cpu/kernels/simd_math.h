// Transcendental functions on vectors, within a few units in the last place. NaN passes through.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace infini::cpu {

inline constexpr float kLog2E = 1.44269504089F;

template <typename... Higher>
INFINI_INLINE Vec Polynomial(Vec x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat(lowest);
  } else {
    return Fma(Polynomial(x, higher...), x, Splat(lowest));
  }
}

// e^x for x of at most 89. Results too small to be normal floats are 0, since subnormal ones would
// slow what follows.
INFINI_INLINE Vec ExpOfSmall(Vec x) {
  constexpr float kLowest = -86.5F;
  // Adding this leaves the nearest integer in the low bits of a float.
  constexpr float kRounder = 0x1.8p23F;
  // ln 2 in two parts; products with the first are exact.
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  const Vec shifted = Fma(x, Splat(kLog2E), Splat(kRounder));
  const Vec n = shifted - kRounder;
  const Vec r = Fma(n, Splat(-kLn2Low), Fma(n, Splat(-kLn2High), x));
  // A minimax fit of e^r for |r| <= ln 2 / 2.
  const Vec fraction =
      Polynomial(r, 1.0F, 0.999999702F, 0.499991447F, 0.166676402F, 0.0418983884F, 0.00829022937F);
#ifdef __AVX512F__
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, Splat(kLowest), _CMP_NLT_UQ), fraction, n);
#else
  // 2^(n - 1), since 2^n itself may be just out of range.
  const auto half_power = std::bit_cast<Vec>((std::bit_cast<BitVec>(shifted) + 126U) << 23);
  return x < kLowest ? Vec{} : (fraction + fraction) * half_power;
#endif
}

INFINI_INLINE Vec Exp(Vec x) { return ExpOfSmall(Min(Splat(89.0F), x)); }

INFINI_INLINE Vec Sigmoid(Vec x) { return 1.0F / (1.0F + Exp(-x)); }

INFINI_INLINE Vec Silu(Vec x) { return x / (1.0F + Exp(-x)); }

// The standard normal distribution function, with a small relative error in the lower tail too.
INFINI_INLINE Vec NormalDistribution(Vec x) {
  const Vec t = 1.0F / (1.0F + 0.25F * Abs(x));
  // A minimax fit, for |x| <= 14, of the tail divided by the exponential.
  const Vec ratio =
      t * Polynomial(t, 0.0997974798F, 0.0985168442F, 0.103746675F, 0.0329280309F, 0.201757804F,
                     -0.205782294F, 0.296120882F, -0.1528088F, 0.0257233717F);
  const Vec tail = ExpOfSmall(-0.5F * x * x) * ratio;
  return x < 0 ? tail : 1.0F - tail;
}

INFINI_INLINE Vec Tanh(Vec x) {
  // Near 0 the general form cancels, so the Taylor series serves there.
  const Vec series = x * Polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835,
                                    -1382.0F / 155925);
  return Abs(x) < 0.35F ? series : 1.0F - 2.0F / (1.0F + Exp(x + x));
}

}  // namespace infini::cpu
