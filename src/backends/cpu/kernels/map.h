// Elementwise kernels whose tensors share one dtype.
#pragma once

#include <utility>

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/runs.h"

namespace infini::cpu {
namespace detail {

// Two bf16 values share a lane, so neither loading nor storing moves data between lanes. Rounding
// needs no test for NaN, since one that comes from bf16 values or from arithmetic has no low bits.
template <typename Function, typename... Pairs>
INFINI_INLINE BitVec MapPairs(Function function, Pairs... pairs) {
  const auto round = [](Vec v) {
    const auto bits = std::bit_cast<BitVec>(v);
    return bits + 0x7fffU + ((bits >> 16) & 1U);
  };
  const BitVec even = round(function(std::bit_cast<Vec>(pairs << 16)...));
  const BitVec odd = round(function(std::bit_cast<Vec>(pairs & 0xffff0000U)...));
  return (even >> 16) | (odd & 0xffff0000U);
}

template <typename T, typename Function, typename... Inputs>
[[gnu::flatten]] void MapRun(Function function, Index count, T* to, const Inputs*... from) {
  if constexpr (kIsVectorized<T>) {
    constexpr Index kLine = kCacheLine / sizeof(T);
    // With much arithmetic between loads, the processor's own prefetching falls behind.
    constexpr Index kAheadBytes = 2048;
    Index i = 0;
    for (; i + kLine <= count; i += kLine) {
      (Prefetch(to + i, kAheadBytes), ..., Prefetch(from + i, kAheadBytes));
      if constexpr (std::is_same_v<T, BFloat16>) {
        for (Index j = i; j < i + kLine; j += 2 * kLanes) {
          StoreAs(to + j, MapPairs(function, LoadAs<BitVec>(from + j)...));
        }
      } else {
        for (Index j = i; j < i + kLine; j += kLanes) Store(to + j, function(Load(from + j)...));
      }
    }
    for (; i < count; i += kLanes) {
      const PartialVector lanes{std::min(kLanes, count - i)};
      lanes.Store(to + i, function(lanes.Load(from + i)...));
    }
  } else {
    for (Index i = 0; i < count; ++i) to[i] = function(from[i]...);
  }
}

}  // namespace detail

// `out = function(inputs...)`, where all hold `T`. The function takes and returns vectors if `T`
// is vectorised, and single values otherwise. It must add no NaN with a payload of its own.
template <typename T, typename Function, typename... Inputs>
void Map(const Tensor& out, Function function, const Inputs&... inputs) {
  ForEachRun(out, {&inputs...}, [&](const Run& run) {
    [&]<std::size_t... kInput>(std::index_sequence<kInput...>) {
      detail::MapRun(function, run.count, static_cast<T*>(run.out),
                     static_cast<const T*>(run.in[kInput])...);
    }(std::index_sequence_for<Inputs...>());
  });
}

}  // namespace infini::cpu
