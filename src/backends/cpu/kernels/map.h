// Elementwise kernels whose tensors share one dtype.
#pragma once

#include <utility>

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/pairs.h"
#include "backends/cpu/kernels/runs.h"

namespace infini::cpu {
namespace detail {

// Writes an aligned line without reading it into the cache first. `FinishBypass` must follow.
INFINI_INLINE void StoreBypassingCache(void* to, const void* line) {
#if defined(__AVX512F__)
  _mm512_stream_ps(static_cast<float*>(to), LoadAs<Vec>(line));
#elif defined(__AVX2__)
  _mm256_stream_ps(static_cast<float*>(to), LoadAs<Vec>(line));
  _mm256_stream_ps(static_cast<float*>(to) + kLanes,
                   Load(static_cast<const float*>(line) + kLanes));
#else
  std::memcpy(to, line, kCacheLine);
#endif
}

INFINI_INLINE void FinishBypass() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

template <typename T, typename Function, typename... Inputs>
INFINI_INLINE void MapLine(Function function, T* to, const Inputs*... from) {
  constexpr Index kStep = kPairIsUnzipped<T> ? kPair : kLanes;
  for (Index i = 0; i < kCacheLine / Index{sizeof(T)}; i += kStep) {
    if constexpr (kPairIsUnzipped<T>) {
      StoreAs(to + i,
              JoinPairs(function(LoadPair(from + i)[0]...), function(LoadPair(from + i)[1]...)));
    } else {
      Store(to + i, function(Load(from + i)...));
    }
  }
}

template <typename T, typename Function, typename... Inputs>
[[gnu::flatten]] void MapRun(Function function, Index count, bool outgrows_cache, T* to,
                             const Inputs*... from) {
  if constexpr (kIsVectorized<T>) {
    constexpr Index kLine = kCacheLine / sizeof(T);
    // With much arithmetic between loads, the processor's own prefetching falls behind.
    constexpr Index kAheadBytes = 2048;
    Index i = 0;
    if (outgrows_cache && reinterpret_cast<std::uintptr_t>(to) % kCacheLine == 0 &&
        (... && (to != from))) {
      for (; i + kLine <= count; i += kLine) {
        (Prefetch(from + i, kAheadBytes), ...);
        T line[kLine];
        MapLine(function, line, (from + i)...);
        StoreBypassingCache(to + i, line);
      }
      FinishBypass();
    }
    for (; i + kLine <= count; i += kLine) {
      (Prefetch(to + i, kAheadBytes), ..., Prefetch(from + i, kAheadBytes));
      MapLine(function, to + i, (from + i)...);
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
  // Beyond this, the start of the output would have left the cache before anyone could read it.
  constexpr std::size_t kCacheBytes = std::size_t{32} << 20;
  const bool outgrows_cache =
      out.numel() > kCacheBytes / sizeof(T) / (1 + sizeof...(inputs)) && out.IsContiguous();
  ForEachRun(out, {&inputs...}, [&](const Run& run) {
    [&]<std::size_t... kInput>(std::index_sequence<kInput...>) {
      detail::MapRun(function, run.count, outgrows_cache && run.count > 1024,
                     static_cast<T*>(run.out), static_cast<const T*>(run.in[kInput])...);
    }(std::index_sequence_for<Inputs...>());
  });
}

}  // namespace infini::cpu
