// The softmax of one row.
#pragma once

#include "backends/cpu/kernels/pairs.h"
#include "backends/cpu/kernels/reductions.h"
#include "backends/cpu/kernels/simd_math.h"

namespace infini::cpu {
namespace detail {

inline void SoftmaxOfPairs(const BFloat16Pair* x, Index pairs, float scale, float* weights,
                           BFloat16Pair* out, const void* next) {
  const auto load = [=](Index i, auto lanes) { return std::bit_cast<BitVec>(lanes.Load(x + i)); };
  const std::uint32_t signs = scale < 0 ? 0x80008000U : 0;
  const float largest = (scale < 0 ? -1.0F : 1.0F) * MaxOver(pairs, [=](Index i, auto lanes) {
                          const BitVec bits = load(i, lanes) ^ signs;
                          return Max(EvenOf(bits), OddOf(bits));
                        });
  float* odd_weights = weights + pairs;
  const float total = SumOver(pairs, [=](Index i, auto lanes) {
    Prefetch(next, i * Index{sizeof(float)});
    Prefetch(out, i * Index{sizeof(float)});
    const BitVec bits = load(i, lanes);
    const Vec even = ExpOfSmall((EvenOf(bits) - largest) * scale);
    const Vec odd = ExpOfSmall((OddOf(bits) - largest) * scale);
    lanes.Store(weights + i, even);
    lanes.Store(odd_weights + i, odd);
    return even + odd;
  });
  const float factor = 1 / total;
  ForEachVector(pairs, [=](Index i, auto lanes) {
    const BitVec bits =
        JoinPairs(lanes.Load(weights + i) * factor, lanes.Load(odd_weights + i) * factor);
    lanes.Store(out + i, std::bit_cast<Vec>(bits));
  });
}

}  // namespace detail

// `out = softmax(x * scale)`. `weights` is room for `length` floats; any of the three may be one
// row. Memory is idle during the exponentials, so they fetch `out` and the next input meanwhile.
template <typename T>
void SoftmaxRow(const T* x, Index length, float scale, float* weights, T* out, const void* next) {
  if (kPairIsUnzipped<T> && length % 2 == 0) {
    return detail::SoftmaxOfPairs(reinterpret_cast<const BFloat16Pair*>(x), length / 2, scale,
                                  weights, reinterpret_cast<BFloat16Pair*>(out), next);
  }
  const float sign = scale < 0 ? -1 : 1;
  const float largest =
      sign * MaxOver(length, [=](Index i, auto lanes) { return lanes.Load(x + i) * sign; });
  const float total = SumOver(length, [=](Index i, auto lanes) {
    Prefetch(next, i * Index{sizeof(T)});
    Prefetch(out, i * Index{sizeof(T)});
    const Vec weight = ExpOfSmall((lanes.Load(x + i) - largest) * scale);
    lanes.Store(weights + i, weight);
    return weight;
  });
  const float factor = 1 / total;
  ForEachVector(
      length, [=](Index i, auto lanes) { lanes.Store(out + i, lanes.Load(weights + i) * factor); });
}

}  // namespace infini::cpu
