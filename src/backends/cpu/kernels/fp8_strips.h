// How the product with packed floats reads FP8. Its strip is two of the quantised layout. Codes
// become bf16, which holds them exactly, and the sums under each scale are added in order.
#pragma once

#include <algorithm>

#include "backends/cpu/kernels/float_tiling.h"
#include "backends/cpu/kernels/lookahead.h"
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
      if (is_lone_) Expand(tile.strips, g, count);
      const char* strips[kMostStreams];
      for (Index s = 0; s < streams_; ++s) {
        strips[s] = expanded_ + s * stream_bytes_ + (is_lone_ ? 0 : g * kExpandedBytes);
      }
      Vec unscaled[kMostTileSums];
      tiling.multiply(
          {tile.inputs + g * tile.height * kGroupSize, strips, count, tile.height, 0, 0}, unscaled);
      for (Index v = 0; v < 2 * streams_; ++v) {
        const Vec scales = kLayout.Scales(HalfOf(tile.strips, v) + kLayout.BlockStart(g * 32), 0);
        for (Index i = v * tile.height; i < (v + 1) * tile.height; ++i) {
          sums[i] = Fma(unscaled[i], scales, sums[i]);
        }
      }
    }
  }

 private:
  using WordVec = std::uint16_t __attribute__((vector_size(4 * kLanes)));

  static constexpr StripLayout kLayout{kWeightFormats.back().format};
  static_assert(kLayout.format().code == Number::Float(8, 4));
  static constexpr Index kGroupsPerScale = kLayout.block_columns() / kGroupSize;
  static constexpr Index kExpandedBytes = FloatStripBytes<BFloat16>(1);

  const char* HalfOf(const char* const* strips, Index v) const {
    return strips[v / 2] + v % 2 * (Bytes(groups_) / 2);
  }

  // Writes a quad as two pairs of bf16, a step apart.
  INFINI_INLINE static void ExpandQuad(ByteVec codes, char* to) {
    // NaN, zero, and then the subnormals.
    static constexpr std::uint8_t kHigh[16] = {0x7f, 0, 0x3b, 0x3b, 0x3b, 0x3c, 0x3c, 0x3c, 0x3c};
    static constexpr std::uint8_t kLow[16] = {0xc0, 0, 0, 0x80, 0xc0, 0, 0x20, 0x40, 0x60};
    const auto bits = std::bit_cast<BitVec>(codes);
    const ByteVec next = (codes + 1) & 0x7f;
    const auto is_special = next < 9;
    const ByteVec index = next & 15;
    const ByteVec exponents = std::bit_cast<ByteVec>((bits >> 4) & 0x07070707U) + 0x3c;
    const auto fractions = std::bit_cast<ByteVec>((bits << 4) & 0xf0f0f0f0U);
    const auto high =
        std::bit_cast<WordVec>((is_special ? LookUp(kHigh, index) : exponents) | (codes & 0x80));
    const auto low = std::bit_cast<WordVec>(is_special ? LookUp(kLow, index) : fractions);
    const auto even = std::bit_cast<BitVec>(high << 8 | (low & 0xff));
    const auto odd = std::bit_cast<BitVec>((high & 0xff00) | low >> 8);
    StoreAs(to, (even & 0xffffU) | odd << 16);
    StoreAs(to + kStepBytes<BFloat16>, even >> 16 | (odd & 0xffff0000U));
  }

  void Expand(const char* const* strips, Index first, Index count) const {
    constexpr Index kAhead = 4096;
    for (Index g = 0; g < count; ++g) {
      for (Index v = 0; v < 2 * streams_; ++v) {
        const char* codes = HalfOf(strips, v) + kLayout.GroupStart((first + g) * kGroupSize);
        char* to = expanded_ + v / 2 * stream_bytes_ + g * kExpandedBytes + v % 2 * sizeof(Vec);
        INFINI_UNROLL
        for (Index line = 0; line <= kQuads * Index{sizeof(Vec)}; line += kCacheLine) {
          Prefetch(codes, kAhead + line);
        }
        INFINI_UNROLL
        for (Index quad = 0; quad < kQuads; ++quad) {
          ExpandQuad(LoadAs<ByteVec>(codes + quad * sizeof(Vec)),
                     to + 2 * quad * kStepBytes<BFloat16>);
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
