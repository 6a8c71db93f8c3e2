// How the product with packed floats reads FP8. Its strip is two of the quantised layout. Codes
// become bf16, which holds them exactly, and the sums under each scale are added in order.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/float_tiling.h"
#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/pairs.h"
#include "backends/cpu/kernels/quantized_layout.h"

namespace infini::cpu {

class Fp8Strips {
 public:
  using Weight = BFloat16;

  static Index Bytes(Index groups) { return 2 * kLayout.Bytes(groups * kGroupSize); }

  Fp8Strips(Index groups, Index streams, Index tiles)
      : groups_(groups),
        streams_(streams),
        // A lone tile takes each block while it is in the first cache.
        is_lone_(tiles == 1),
        stream_bytes_((is_lone_ ? kGroupsPerScale : groups) * kExpandedBytes),
        expanded_(memory_.Take<char>(streams * stream_bytes_)) {}

  void Open(const char* const* strips) const {
    if (!is_lone_) Expand(strips, 0, groups_);
  }

  template <typename Input>
  void Multiply(const FloatTiling<Input>& tiling, const FloatTile<Input>& tile, Vec* sums) const {
    std::fill_n(sums, 2 * streams_ * tile.height, Vec{});
    for (Index g = 0; g < groups_; g += kGroupsPerScale) {
      const Index count = std::min(kGroupsPerScale, groups_ - g);
      Vec unscaled[kMostTileSums];
      // AMX has an order of its own.
      if (is_lone_ && tile.height == 1 && tiling.enter == nullptr) {
        for (Index v = 0; v < 2 * streams_; v += 2) {
          const char* halves[] = {HalfOf(tile.strips, v), HalfOf(tile.strips, v + 1)};
          MultiplyRow(tile.inputs, halves, g, count, unscaled + v);
        }
      } else {
        if (is_lone_) Expand(tile.strips, g, count);
        const char* strips[kMostStreams];
        for (Index s = 0; s < streams_; ++s) {
          strips[s] = expanded_ + s * stream_bytes_ + (is_lone_ ? 0 : g * kExpandedBytes);
        }
        const Input* inputs = tile.inputs + g * tile.height * kGroupSize;
        tiling.multiply({inputs, strips, count, tile.height, 0, 0}, unscaled);
      }
      for (Index v = 0; v < 2 * streams_; ++v) {
        const Vec scales =
            kLayout.Scales(HalfOf(tile.strips, v) + kLayout.BlockStart(g * kGroupSize), 0);
        for (Index i = v * tile.height; i < (v + 1) * tile.height; ++i) {
          sums[i] = Fma(unscaled[i], scales, sums[i]);
        }
      }
    }
  }

 private:
  static constexpr StripLayout kLayout{kWeightFormats.back().format};
  static_assert(kLayout.format().code == Number::Float(8, 4));
  static constexpr Index kGroupsPerScale = kLayout.block_columns() / kGroupSize;
  static constexpr Index kExpandedBytes = FloatStripBytes<BFloat16>(1);

  const char* HalfOf(const char* const* strips, Index v) const {
    return strips[v / 2] + v % 2 * (Bytes(groups_) / 2);
  }

  // Byte `i` of the result is byte `kPick(i)` of `a` and `b` laid end to end.
  template <auto kPick>
  INFINI_INLINE static ByteVec Pick(ByteVec a, ByteVec b) {
    return [&]<int... kByte>(std::integer_sequence<int, kByte...>) {
#ifdef __clang__
      return __builtin_shufflevector(a, b, kPick(kByte)...);
#else
      return __builtin_shuffle(a, b, ByteVec{static_cast<std::uint8_t>(kPick(kByte))...});
#endif
    }(std::make_integer_sequence<int, sizeof(ByteVec)>());
  }

  // Both stay within each 16 bytes. The first puts every lane's first pair before the second ones.
  static constexpr int ByPairs(int i) {
    return i / 16 * 16 + i % 8 / 2 * 4 + i % 16 / 8 * 2 + i % 2;
  }
  template <int kHalf>
  static constexpr int InTurns(int i) {
    return i % 2 * int{sizeof(ByteVec)} + i / 16 * 16 + kHalf * 8 + i % 16 / 2;
  }

  // A quad as two pairs of bf16.
  INFINI_INLINE static std::array<BitVec, 2> PairsOf(const char* quad) {
    // NaN, zero, and then the subnormals.
    static constexpr std::uint8_t kHigh[16] = {0x7f, 0, 0x3b, 0x3b, 0x3b, 0x3c, 0x3c, 0x3c, 0x3c};
    static constexpr std::uint8_t kLow[16] = {0xc0, 0, 0, 0x80, 0xc0, 0, 0x20, 0x40, 0x60};
    const ByteVec codes = Pick<ByPairs>(LoadAs<ByteVec>(quad), ByteVec{});
    const auto bits = std::bit_cast<BitVec>(codes);
    const ByteVec next = (codes + 1) & 0x7f;
    const auto is_special = next < 9;
    const ByteVec exponents = std::bit_cast<ByteVec>((bits >> 4) & 0x07070707U) + 0x3c;
    const auto fractions = std::bit_cast<ByteVec>((bits << 4) & 0xf0f0f0f0U);
    const ByteVec high = (is_special ? LookUp(kHigh, next) : exponents) | (codes & 0x80);
    const ByteVec low = is_special ? LookUp(kLow, next) : fractions;
    return {std::bit_cast<BitVec>(Pick<InTurns<0>>(low, high)),
            std::bit_cast<BitVec>(Pick<InTurns<1>>(low, high))};
  }

  INFINI_INLINE static void Fetch(const char* codes) {
    constexpr Index kAhead = 2048;
    INFINI_UNROLL
    for (Index line = 0; line <= kQuads * Index{sizeof(Vec)}; line += kCacheLine) {
      Prefetch<Cache::kLevel1>(codes, kAhead + line);
    }
  }

  // The chain of a vector tile of one row, with no bf16 stored on the way.
  template <typename Input>
  void MultiplyRow(const Input* inputs, const char* const* halves, Index first, Index count,
                   Vec* results) const {
    Vec sums[2] = {};
    for (Index k = first * kGroupSize; k < (first + count) * kGroupSize; k += kGroupSize) {
      const Index start = kLayout.GroupStart(k);
      Fetch(halves[0] + start);
      Fetch(halves[1] + start);
      INFINI_UNROLL
      for (Index i = 0; i < 2 * Index{kQuads}; ++i) {
        Vec& sum = sums[i % 2];
        const Input* input = inputs + k + i / 2 * 4;
        for (const BitVec pair : PairsOf(halves[i % 2] + start + i / 2 * sizeof(Vec))) {
          if constexpr (std::is_same_v<Input, BFloat16>) {
            sum = AddTerms<kHasPairProducts>(sum, SplatBits(input), std::bit_cast<Vec>(pair));
          } else {
            sum = AddProduct(sum, SplatBits(input), EvenOf(pair));
            sum = AddProduct(sum, SplatBits(input + 1), OddOf(pair));
          }
          input += 2;
        }
      }
    }
    std::copy_n(sums, 2, results);
  }

  void Expand(const char* const* strips, Index first, Index count) const {
    for (Index g = 0; g < count; ++g) {
      for (Index v = 0; v < 2 * streams_; ++v) {
        const char* codes = HalfOf(strips, v) + kLayout.GroupStart((first + g) * kGroupSize);
        char* to = expanded_ + v / 2 * stream_bytes_ + g * kExpandedBytes + v % 2 * sizeof(Vec);
        Fetch(codes);
        INFINI_UNROLL
        for (Index quad = 0; quad < kQuads; ++quad) {
          for (const BitVec pair : PairsOf(codes + quad * sizeof(Vec))) {
            StoreAs(to, pair);
            to += kStepBytes<BFloat16>;
          }
        }
      }
    }
  }

  LocalMemory memory_;
  Index groups_;
  Index streams_;
  bool is_lone_;
  Index stream_bytes_;
  char* expanded_;
};

}  // namespace infini::cpu
