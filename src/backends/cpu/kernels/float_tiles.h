// Tiles of the product with packed floats, by vectors.
#pragma once

#include <array>
#include <utility>

#include "backends/cpu/kernels/float_tiling.h"
#include "backends/cpu/kernels/pairs.h"

namespace infini::cpu {

inline constexpr int kMostRows = kRegisters == 32 ? 12 : 6;

// Adds one step of a strip to `sums [2, kRows]`.
template <typename Weight, int kRows, typename Input>
INFINI_INLINE void AddStep(const Input* inputs, const char* bytes, Vec* sums) {
  constexpr bool kPaired = std::is_same_v<Input, BFloat16>;
  const auto* step = reinterpret_cast<const Weight*>(bytes);
  INFINI_UNROLL
  for (int column = 0; column < (kPaired ? 1 : 2); ++column) {
    Vec factors[2];
    INFINI_UNROLL
    for (int v = 0; v < 2; ++v) {
      if constexpr (std::is_same_v<Weight, BFloat16>) {
        const auto pairs = LoadAs<BitVec>(step + PlaceInStep<Weight>(v * kLanes, 0));
        factors[v] = kPaired       ? std::bit_cast<Vec>(pairs)
                     : column == 0 ? EvenOf(pairs)
                                   : OddOf(pairs);
      } else {
        factors[v] = Load(step + PlaceInStep<Weight>(v * kLanes, column));
      }
    }
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec input = SplatBits(inputs + row * kGroupSize + column);
      INFINI_UNROLL
      for (int v = 0; v < 2; ++v) {
        sums[v * kRows + row] = AddTerms<kPaired>(sums[v * kRows + row], input, factors[v]);
      }
    }
  }
}

template <typename Weight, typename Input, int kRows, int kStreams>
void MultiplyTile(const FloatTile<Input>& tile, Vec* results) {
  auto [inputs, strips, groups, height, ahead, advance] = tile;
  constexpr Index kBytes = kStepBytes<Weight>;
  constexpr Index kInputsPerStep = kRows * kGroupSize / kStepsPerGroup * Index{sizeof(Input)};
  // Only Zen 5 has such tiles, and it reads fastest straight into its first cache.
  constexpr Cache kCache =
      kStreams == 1 && 2 * kRows <= kMostRows ? Cache::kLevel1 : Cache::kLevel2;
  Vec sums[kStreams * 2 * kRows];
  INFINI_UNROLL
  for (int i = 0; i < kStreams * 2 * kRows; ++i) sums[i] = Vec{};
  for (Index offset = 0; groups > 0; --groups, inputs += kRows * kGroupSize) {
    _Pragma("GCC unroll 2") for (Index step = 0; step < kStepsPerGroup; ++step) {
      INFINI_UNROLL
      for (Index line = 0; kRows > 4 && line < kInputsPerStep; line += kCacheLine) {
        Prefetch<Cache::kLevel1>(inputs, (3 * kStepsPerGroup + step) * kInputsPerStep + line);
      }
      INFINI_UNROLL
      for (int s = 0; s < kStreams; ++s) {
        INFINI_UNROLL
        for (Index line = 0; line < kBytes; line += kCacheLine) {
          Prefetch<kCache>(strips[s], ahead + line);
        }
        AddStep<Weight, kRows>(inputs + 2 * step, strips[s] + offset, sums + s * 2 * kRows);
      }
      offset += kBytes;
      ahead += advance;
    }
  }
  INFINI_UNROLL
  for (int i = 0; i < kStreams * 2 * kRows; ++i) results[i] = sums[i];
}

// For a `height` of at most `kHeights`.
template <typename Weight, typename Input, int kHeights, int kStreams>
FloatTiling<Input> TilingOfHeight(Index height) {
  static constexpr auto kByHeight = []<int... kLess>(std::integer_sequence<int, kLess...>) {
    return std::array{MultiplyTile<Weight, Input, kLess + 1, kStreams>...};
  }(std::make_integer_sequence<int, kHeights>());
  return {kByHeight[height - 1], height, kStreams};
}

template <typename Weight, typename Input>
FloatTiling<Input> VectorTiling(Index rows) {
  const Index height = CeilDiv(rows, CeilDiv(rows, kMostRows));
  // One strip is two vectors wide already.
  if (2 * height > kMostRows || PrefersFewStreams()) {
    return TilingOfHeight<Weight, Input, kMostRows, 1>(height);
  }
  if (height == 1) return TilingOfHeight<Weight, Input, 1, kMostStreams>(height);
  return TilingOfHeight<Weight, Input, kMostRows / 2, 2>(height);
}

// For bf16 inputs and weights, where an instruction multiplies those.
template <typename Weight>
FloatTiling<BFloat16> PairTiling(Index rows) {
#if defined(INFINI_AMX)
  return AmxTiling(rows);
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
  return rows > 1 ? SquareTiling(rows) : VectorTiling<Weight, BFloat16>(rows);
#else
  return VectorTiling<Weight, BFloat16>(rows);
#endif
}

}  // namespace infini::cpu
