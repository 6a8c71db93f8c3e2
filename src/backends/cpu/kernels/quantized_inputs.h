// The input of a quantised product, rounded to int8 in the weights' groups.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cpu/kernels/quantized_group.h"
#include "backends/cpu/kernels/transpose.h"

namespace infini::cpu {

template <Index kColumns, bool kHasSum>
struct RoundedGroup {
  struct Nothing {};

  std::int8_t values[kColumns];
  float scale;
  // Takes away what the zero of a format's factors adds to a dot product.
  std::int32_t start;
  // Of the scaled values.
  [[no_unique_address]] std::conditional_t<kHasSum, float, Nothing> sum;
};

template <typename Kind>
using InputOf = RoundedGroup<Kind::kColumns, Kind::kHasOffsets>;

INFINI_INLINE void StoreLowBytes(std::int8_t* to, IntVec v) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // GCC would convert the lanes one by one.
  const auto halves = std::bit_cast<__m128i>(Truncate(std::bit_cast<BitVec>(v) & 0xffU));
  StoreAs(to, _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
#else
  using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
  StoreAs(to, __builtin_convertvector(v, Bytes));
#endif
}

// Rounds up to `kLanes` groups, which then share the work across lanes.
template <Index kColumns, bool kHasSum>
void RoundGroups(const float* from, Index count, int zero, RoundedGroup<kColumns, kHasSum>* to,
                 Index stride) {
  Vec partial[kLanes];
  for (Index g = 0; g < kLanes; ++g) {
    partial[g] = Vec{};
    for (Index i = 0; i < kColumns && g < count; i += kLanes) {
      partial[g] = Max(Abs(Load(from + g * kColumns + i)), partial[g]);
    }
  }
  Transpose(partial);
  Vec largest = {};
  for (Vec& magnitudes : partial) largest = Max(std::exchange(magnitudes, Vec{}), largest);
  const Vec inverses = largest >= kLeastMagnitude ? 127 / largest : Vec{};
  for (Index g = 0; g < count; ++g) {
    for (Index i = 0; i < kColumns; i += kLanes) {
      const Vec rounded = Load(from + g * kColumns + i) * inverses[g] + kRounder;
      StoreLowBytes(to[g * stride].values + i, std::bit_cast<IntVec>(rounded));
      partial[g] += rounded - kRounder;
    }
  }
  // A sum is NaN if its group holds NaN or infinity, and then so is the scale.
  const Vec sums = SumEach(partial);
  const Vec scales = largest * (1.0F / 127) + sums * 0;
  // The bound is there to replace NaN, which has no integer.
  const IntVec starts = __builtin_convertvector(Max(sums, Splat(-1e4F)), IntVec) * -zero;
  for (Index g = 0; g < count; ++g) {
    to[g * stride].scale = scales[g];
    to[g * stride].start = starts[g];
    if constexpr (kHasSum) to[g * stride].sum = scales[g] * sums[g];
  }
}

// Rounds the rows of one tile to `to [groups, height]`. Rows past the end are zeros.
template <Index kColumns, bool kHasSum>
void RoundTile(const Tensor& input, Index first_row, Index height, int zero,
               RoundedGroup<kColumns, kHasSum>* to) {
  const Index groups = GroupCount(input) * kGroupSize / kColumns;
  const bool is_ready = input.dtype() == DataType::kFloat32 && input.stride(1) == 1 &&
                        Extent(input, 1) % kGroupSize == 0;
  alignas(kCacheLine) float part[kLanes * kColumns];
  for (Index row = first_row; row < first_row + height; ++row, ++to) {
    if (row >= Extent(input, 0)) {
      for (Index g = 0; g < groups; ++g) to[g * height] = {};
      continue;
    }
    for (Index g = 0; g < groups; g += kLanes) {
      const Index count = std::min(kLanes, groups - g);
      const float* from = part;
      if (is_ready) {
        from = static_cast<const float*>(input.data()) + row * input.stride(0) + g * kColumns;
      } else {
        WidenPart(input, row, g * kColumns, count * kColumns, part);
      }
      RoundGroups(from, count, zero, to + g * height, height);
    }
  }
}

}  // namespace infini::cpu
