// Moving data across the lanes of several vectors.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace infini::cpu {
namespace detail {

// Together these two swap the odd blocks of one vector with the even blocks of another.
template <int kBlock>
constexpr int EvenBlocks(int lane) {
  return (lane & kBlock) == 0 ? lane : kLanes + lane - kBlock;
}
template <int kBlock>
constexpr int OddBlocks(int lane) {
  return EvenBlocks<kBlock>(lane) + kBlock;
}

}  // namespace detail

// Transposes a square of `kLanes` vectors.
template <int kBlock = kLanes / 2>
INFINI_INLINE void Transpose(Vec* rows) {
  if constexpr (kBlock > 0) {
    INFINI_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if ((i & kBlock) != 0) continue;
      const Vec upper = rows[i];
      rows[i] = Shuffle<detail::EvenBlocks<kBlock>>(upper, rows[i + kBlock]);
      rows[i + kBlock] = Shuffle<detail::OddBlocks<kBlock>>(upper, rows[i + kBlock]);
    }
    Transpose<kBlock / 2>(rows);
  }
}

// Lane `i` of the result is the sum of the lanes of `rows[i]`, for `kLanes` rows, which it uses up.
template <int kBlock = kLanes / 2>
INFINI_INLINE Vec SumEach(Vec* rows) {
  if constexpr (kBlock == 0) {
    return rows[0];
  } else {
    INFINI_UNROLL
    for (int i = 0; i < kBlock; ++i) {
      rows[i] = Shuffle<detail::EvenBlocks<kBlock>>(rows[i], rows[i + kBlock]) +
                Shuffle<detail::OddBlocks<kBlock>>(rows[i], rows[i + kBlock]);
    }
    return SumEach<kBlock / 2>(rows);
  }
}

}  // namespace infini::cpu
