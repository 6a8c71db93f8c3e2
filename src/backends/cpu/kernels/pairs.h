// Reading rows two vectors at a time. Two bf16 values share a lane, so they split into the even
// and the odd elements with no move between lanes.
#pragma once

#include <array>

#include "backends/cpu/kernels/lookahead.h"

namespace infini::cpu {

inline constexpr Index kPair = 2 * kLanes;

// Whether a pair of `T` is the even and the odd elements, and not the first and the last half.
template <typename T>
inline constexpr bool kPairIsUnzipped = std::is_same_v<T, BFloat16>;

INFINI_INLINE Vec EvenOf(BitVec pairs) { return std::bit_cast<Vec>(pairs << 16); }
INFINI_INLINE Vec OddOf(BitVec pairs) { return std::bit_cast<Vec>(pairs & 0xffff0000U); }

// Rounds to bf16. A NaN must have no low bits, as those from bf16 values or arithmetic have none.
INFINI_INLINE BitVec JoinPairs(Vec even, Vec odd) {
  return (RoundUpperHalf(even) >> 16) | (RoundUpperHalf(odd) & 0xffff0000U);
}

template <typename T>
INFINI_INLINE std::array<Vec, 2> LoadPair(const T* from) {
  if constexpr (kPairIsUnzipped<T>) {
    const auto pairs = LoadAs<BitVec>(from);
    return {EvenOf(pairs), OddOf(pairs)};
  } else {
    return {Load(from), Load(from + kLanes)};
  }
}

template <Cache kCache = Cache::kLevel2, typename T>
INFINI_INLINE void PrefetchPair(const T* row, Index offset) {
  Prefetch<kCache>(row, offset * Index{sizeof(T)});
  if constexpr (kPair * sizeof(T) > kCacheLine)
    Prefetch<kCache>(row, (offset + kLanes) * Index{sizeof(T)});
}

namespace detail {

template <int kHalf>
constexpr int Unzipped(int lane) {
  return 2 * lane + kHalf;
}
template <int kHalf>
constexpr int Zipped(int lane) {
  return (lane % 2 * kPair + kHalf * kLanes + lane) / 2;
}

template <auto kFirst, auto kSecond>
void ShufflePairs(float* row, Index length) {
  for (Index i = 0; i + kPair <= length; i += kPair) {
    const auto [a, b] = LoadPair(row + i);
    Store(row + i, Shuffle<kFirst>(a, b));
    Store(row + i + kLanes, Shuffle<kSecond>(a, b));
  }
}

}  // namespace detail

// Move the whole pairs of a row into, and out of, the order in which pairs of `T` are loaded.
template <typename T>
void ToPairOrder(float* row, Index length) {
  if (kPairIsUnzipped<T>)
    detail::ShufflePairs<detail::Unzipped<0>, detail::Unzipped<1>>(row, length);
}
template <typename T>
void FromPairOrder(float* row, Index length) {
  if (kPairIsUnzipped<T>) detail::ShufflePairs<detail::Zipped<0>, detail::Zipped<1>>(row, length);
}

}  // namespace infini::cpu
