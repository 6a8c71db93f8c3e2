// The arithmetic that both attention kernels follow, so that a query gets the same bits from
// either.
//
// Keys come in blocks at fixed positions. A score is one chain of multiply-adds over the head. A
// block's weights are relative to its own largest score; they are summed as the lanes of a vector
// would be, and its values in one chain over its keys. Blocks are then merged in order. A hidden
// key adds an exact zero, so a kernel may skip it or not.
//
// Files that include this are compiled without contraction, so only `Fma` fuses.
#pragma once

#include "backends/cpu/kernels/attention.h"

namespace infini::cpu {

inline constexpr Index kKeyBlock = 128;

// Calls `body<kPairedScores, kPairedValues>()`: whether each chain takes two bf16 terms at a time.
template <typename Body>
void VisitPairing(const Sequence& sequence, const Scoring& scoring, const Body& body) {
  if constexpr (kHasPairProducts) {
    if (sequence.k.dtype() == DataType::kBFloat16) {
      if (scoring.may_round) return body.template operator()<true, true>();
      if (sequence.q.dtype() == DataType::kBFloat16) return body.template operator()<true, false>();
    }
  }
  body.template operator()<false, false>();
}

// One query head as the chain of its scores takes it: f32, or bf16 that ends in a whole pair.
template <bool kPaired>
void LoadQuery(const Tensor& q, Index query, Index head, float* to) {
  const Index size = Extent(q, 2);
  const char* from = Address(q, query * q.stride(0) + head * q.stride(1));
  if constexpr (!kPaired) return Widen(from, q.dtype(), q.stride(2), size, to);
  constexpr Index kPart = 256;
  alignas(kCacheLine) float part[kPart];
  if (size % 2 != 0) to[size / 2] = 0;
  for (Index d = 0; d < size; d += kPart) {
    const Index count = std::min(kPart, size - d);
    Widen(from + d * q.stride(2) * static_cast<Index>(q.element_size()), q.dtype(), q.stride(2),
          count, part);
    Narrow(part, count, to + d / 2, DataType::kBFloat16, 1);
  }
}

// The rounded weight is in the upper half of each lane.
INFINI_INLINE BitVec RoundWeight(Vec weight) { return std::bit_cast<BitVec>(weight) + 0x8000U; }

// What scores are measured from, where every key may be hidden.
INFINI_INLINE Vec ReferenceOf(Vec largest) { return largest == -kInfinity ? Vec{} : largest; }

// How one more block joins those before it.
struct Merge {
  Vec largest;
  Vec earlier_factor;
  Vec block_factor;

  INFINI_INLINE static Merge Of(Vec earlier_largest, Vec block_largest) {
    const Vec largest = Max(block_largest, earlier_largest);
    return {largest, ExpOfSmall(earlier_largest - ReferenceOf(largest)),
            ExpOfSmall(block_largest - ReferenceOf(largest))};
  }

  INFINI_INLINE Vec Sum(Vec earlier, Vec block) const {
    return Fma(earlier, earlier_factor, block * block_factor);
  }
};

}  // namespace infini::cpu
