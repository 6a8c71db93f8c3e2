// Sums and maxima over a row. Several accumulators hide latency, and keep rounding error low.
#pragma once

#include <algorithm>

#include "backends/cpu/kernels/simd.h"

namespace infini::cpu {

// Folds `term(i, lanes)` over the vectors of [begin, end). Lanes past the end do not count.
template <typename Term, typename Combine>
[[gnu::flatten]] INFINI_INLINE Vec Fold(Index begin, Index end, float identity, Term term,
                                        Combine combine) {
  Vec partial[4] = {Splat(identity), Splat(identity), Splat(identity), Splat(identity)};
  Index i = begin;
  for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
    INFINI_UNROLL
    for (int j = 0; j < 4; ++j) {
      partial[j] = combine(term(i + j * kLanes, WholeVector()), partial[j]);
    }
  }
  for (; i < end; i += kLanes) {
    const Index count = std::min(kLanes, end - i);
    const Vec value = term(i, PartialVector{count});
    partial[0] =
        combine(LaneNumbers() < static_cast<int>(count) ? value : Splat(identity), partial[0]);
  }
  return combine(combine(partial[0], partial[1]), combine(partial[2], partial[3]));
}

template <typename Term>
INFINI_INLINE float SumOver(Index count, Term term) {
  // Long rows are summed in blocks, so that error does not grow with their length.
  constexpr Index kBlock = 8192;
  double total = 0;
  for (Index begin = 0; begin < count; begin += kBlock) {
    total += SumOfLanes(
        Fold(begin, std::min(count, begin + kBlock), 0, term, [](Vec a, Vec b) { return a + b; }));
  }
  return static_cast<float>(total);
}

// NaN is ignored.
template <typename Term>
INFINI_INLINE float MaxOver(Index count, Term term) {
  return MaxOfLanes(Fold(0, count, -kInfinity, term, [](Vec a, Vec b) { return Max(a, b); }));
}

}  // namespace infini::cpu
