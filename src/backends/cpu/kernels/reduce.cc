// The loops behind the reducing collectives.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backends/cpu/collectives/reducer.h"
#include "backends/cpu/kernels/simd.h"
#include "runtime/dtypes.h"

namespace infini::cpu {
namespace {

using ccl::Reduction;

// Short enough for a block's totals to stay in the first-level cache.
constexpr std::size_t kBlock = 256;

// What a running total is held in. Integer sums and products wrap; an average is exact.
template <typename T, Reduction kReduction>
constexpr auto ZeroTotal() {
  if constexpr (std::is_integral_v<T> && kReduction == Reduction::kAvg) {
    return std::conditional_t<(sizeof(T) < 8), std::int64_t, __int128>{};
  } else if constexpr (std::is_integral_v<T> && kReduction <= Reduction::kProd) {
    return std::make_unsigned_t<T>{};
  } else {
    return T{};
  }
}

// A NaN wins a maximum or minimum, whichever side it is on.
template <Reduction kReduction, typename Total>
INFINI_INLINE Total Combine(Total a, Total b) {
  if constexpr (kReduction == Reduction::kMax) {
    return a > b || a != a ? a : b;
  } else if constexpr (kReduction == Reduction::kMin) {
    return a < b || a != a ? a : b;
  } else if constexpr (kReduction == Reduction::kProd) {
    // Narrow integers would otherwise be multiplied as `int`, which may overflow.
    return static_cast<Total>(1U * a * b);
  } else {
    return static_cast<Total>(a + b);
  }
}

// f32, f16 and bf16, with totals in f32.
template <typename T, Reduction kReduction>
void ReduceVectors(const ReduceJob& job, std::size_t begin, std::size_t end) {
  const auto inputs = job.inputs;
  const auto outputs = job.outputs;
  ForEachVector(static_cast<Index>(end - begin), [=](Index i, auto lanes) {
    Vec total = lanes.Load(static_cast<const T*>(inputs.front()) + begin + i);
    for (const void* input : inputs.subspan(1)) {
      total = Combine<kReduction>(total, lanes.Load(static_cast<const T*>(input) + begin + i));
    }
    if constexpr (kReduction == Reduction::kAvg) total /= static_cast<float>(inputs.size());
    for (void* output : outputs) lanes.Store(static_cast<T*>(output) + begin + i, total);
  });
}

// The other dtypes, in loops that the compiler vectorises.
template <typename T, Reduction kReduction>
void ReduceBlocks(const ReduceJob& job, std::size_t begin, std::size_t end) {
  using Total = decltype(ZeroTotal<T, kReduction>());
  alignas(64) std::array<Total, kBlock> totals;
  alignas(64) std::array<T, kBlock> results;
  for (std::size_t at = begin; at < end; at += kBlock) {
    const std::size_t count = std::min(kBlock, end - at);
    const T* first = static_cast<const T*>(job.inputs.front()) + at;
    for (std::size_t i = 0; i < count; ++i) totals[i] = static_cast<Total>(first[i]);
    for (const void* input : job.inputs.subspan(1)) {
      const T* next = static_cast<const T*>(input) + at;
      for (std::size_t i = 0; i < count; ++i) {
        totals[i] = Combine<kReduction>(totals[i], static_cast<Total>(next[i]));
      }
    }
    const auto divisor = static_cast<Total>(kReduction == Reduction::kAvg ? job.inputs.size() : 1);
    for (std::size_t i = 0; i < count; ++i) results[i] = static_cast<T>(totals[i] / divisor);
    for (void* output : job.outputs) {
      std::memcpy(static_cast<T*>(output) + at, results.data(), count * sizeof(T));
    }
  }
}

template <typename T, Reduction kReduction>
void ReduceAs(const ReduceJob& job, std::size_t begin, std::size_t end) {
  if constexpr (rt::kIsHalf<T> || std::is_same_v<T, float>) {
    ReduceVectors<T, kReduction>(job, begin, end);
  } else {
    ReduceBlocks<T, kReduction>(job, begin, end);
  }
}

void ReduceRange(const ReduceJob& job, std::size_t begin, std::size_t end) {
  rt::VisitDataType(job.dtype, [&]<typename T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      constexpr std::array<Reducer, 5> kLoops = {
          ReduceAs<T, Reduction::kSum>, ReduceAs<T, Reduction::kProd>, ReduceAs<T, Reduction::kMax>,
          ReduceAs<T, Reduction::kMin>, ReduceAs<T, Reduction::kAvg>};
      kLoops[static_cast<std::size_t>(job.reduction)](job, begin, end);
    }
  });
}

[[gnu::constructor]] void OfferReducer() { SetReducer(ReduceRange); }

}  // namespace
}  // namespace infini::cpu
