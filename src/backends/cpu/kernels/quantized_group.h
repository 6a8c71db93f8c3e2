// What the quantised product sees of a format. A group is the 16 or 32 columns of a strip that
// share a scale, and a weight in it is `scale * (factor - zero) + offset`.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/amx_tiles.h"
#include "backends/cpu/kernels/integer_dot.h"
#include "backends/cpu/kernels/quantized_layout.h"

namespace infini::cpu {

enum class FactorRange : std::uint8_t { kBelow16, kUpTo64, kSigned, kUnsigned };

// Formats that agree in this share their kernels for many rows.
template <Index kWidth, bool kOffsets, FactorRange kRange>
struct Arithmetic {
  static constexpr Index kColumns = kWidth;
  static constexpr bool kHasOffsets = kOffsets;
  static constexpr FactorRange kFactors = kRange;
};

template <std::size_t kNumber>
class PackedGroup {
  static constexpr StripLayout kLayout{ops::detail::kWeightFormats[kNumber].format};
  static constexpr Number kCode = kLayout.format().code;
  static constexpr bool kIsWide = kCode.bits == 8 || kCode.kind == Number::Kind::kNonLinear;
  // Only VNNI takes the whole range of an unsigned byte.
  static constexpr bool kIsUnsigned = kLeftFlip != 0;

 public:
  static constexpr int kZero = kIsWide           ? (kIsUnsigned ? 128 : 0)
                               : kCode.IsTable() ? 32
                                                 : kCode.zero;
  using Kind = Arithmetic<std::min<Index>(kLayout.format().terms[kScale].columns, kGroupSize),
                          kLayout.Has(kOffset) || kLayout.Has(kZeroPoint),
                          kIsUnsigned                           ? FactorRange::kUnsigned
                          : kIsWide                             ? FactorRange::kSigned
                          : (kCode.bits > 4 || kCode.IsTable()) ? FactorRange::kUpTo64
                                                                : FactorRange::kBelow16>;
  // On average.
  static constexpr Index kBytes = kLayout.Bytes(256) * Kind::kColumns / 256;

  static constexpr Index StripBytes(Index groups) { return kLayout.Bytes(groups * kGroupSize); }

  INFINI_INLINE PackedGroup(const char* strip, Index number)
      : column_(number * Kind::kColumns),
        block_(strip + kLayout.BlockStart(column_)),
        codes_(strip + kLayout.GroupStart(column_)) {}

  // Four neighbouring columns, a byte each: what one lane of a dot product takes.
  INFINI_INLINE IntVec Factors(int quad) const {
    BitVec codes;
    if constexpr (Kind::kColumns == kGroupSize) {
      codes = kLayout.Codes(codes_, quad);
    } else {
      codes = kLayout.Codes(codes_, quad + static_cast<int>(column_ & 16) / 4);
    }
    if constexpr (kCode.IsTable()) {
      return std::bit_cast<IntVec>(LookUp(kTable.data(), std::bit_cast<ByteVec>(codes)));
    }
    return std::bit_cast<IntVec>(kIsWide && !kIsUnsigned ? codes ^ 0x80808080U : codes);
  }

  INFINI_INLINE Vec Scales() const { return kLayout.Scales(block_, column_); }

  INFINI_INLINE Vec Offsets() const {
    if constexpr (kLayout.Has(kZeroPoint)) {
      return ((kIsWide ? 128.0F : 0.0F) - kLayout.Values(block_, kZeroPoint, column_)) * Scales();
    }
    if constexpr (kLayout.Has(kOffset)) return kLayout.Offsets(block_, column_);
    return Vec{};
  }

 private:
  static constexpr auto kTable = [] {
    std::array<std::uint8_t, 16> table = {};
    for (std::size_t i = 0; i < table.size(); ++i) {
      table[i] = static_cast<std::uint8_t>(ops::detail::LevelsOf(kCode)[i] + kZero);
    }
    return table;
  }();

  Index column_;
  const char* block_;
  const char* codes_;
};

// A group that many rows will meet. For AMX, its factors are signed and have no zero.
template <typename Kind>
struct UnpackedGroup {
  template <typename Group>
  static void Unpack(const char* strip, Index groups, void* to) {
    constexpr std::uint8_t kZero = amx::kIsPresent ? Group::kZero : 0;
    for (Index number = 0; number < groups; ++number) {
      const Group group(strip, number);
      UnpackedGroup& unpacked = static_cast<UnpackedGroup*>(to)[number];
      INFINI_UNROLL
      for (int quad = 0; quad < Kind::kColumns / 4; ++quad) {
        unpacked.quads[quad] =
            std::bit_cast<IntVec>(std::bit_cast<ByteVec>(group.Factors(quad)) - kZero);
      }
      unpacked.terms[0] = group.Scales();
      if constexpr (Kind::kHasOffsets) unpacked.terms[1] = group.Offsets();
    }
  }

  INFINI_INLINE IntVec Factors(int quad) const { return quads[quad]; }
  INFINI_INLINE Vec Scales() const { return terms[0]; }
  INFINI_INLINE Vec Offsets() const { return terms[Kind::kHasOffsets ? 1 : 0]; }

  IntVec quads[Kind::kColumns / 4];
  Vec terms[Kind::kHasOffsets ? 2 : 1];
};

}  // namespace infini::cpu
