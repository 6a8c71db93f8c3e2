// The CPU's layout of every quantised format. A strip holds `kLanes` rows, one in each lane, as a
// run of blocks. A block has each term's numbers, and then the words of its groups' codes. The last
// block lacks the groups that the rows do.
#pragma once

#include "backends/cpu/kernels/packed.h"

namespace infini::cpu {

using ops::detail::Number;
using ops::detail::Plane;
using ops::detail::Term;
using enum ops::detail::Term;

using ByteVec = std::uint8_t __attribute__((vector_size(4 * kLanes)));

inline constexpr int kQuads = kGroupSize / 4;

// A group with nothing larger counts as zeros, since its scale would have no reciprocal.
inline constexpr float kLeastMagnitude = 1e-35F;

// Adding this rounds a small value to an integer, which is then in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

// `kLanes` bytes, one in each lane.
INFINI_INLINE BitVec LoadBytes(const char* from) {
#if defined(__AVX512F__)
  return std::bit_cast<BitVec>(_mm512_cvtepu8_epi32(LoadAs<__m128i>(from)));
#elif defined(__AVX2__)
  return std::bit_cast<BitVec>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(LoadAs<std::int64_t>(from))));
#else
  using Bytes = std::uint8_t __attribute__((vector_size(kLanes)));
  return __builtin_convertvector(LoadAs<Bytes>(from), BitVec);
#endif
}

// `table` has 16 bytes. An index past them gives any value.
INFINI_INLINE ByteVec LookUp(const void* table, ByteVec indices) {
#if defined(__AVX512F__)
  return std::bit_cast<ByteVec>(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(LoadAs<__m128i>(table)),
                                                    std::bit_cast<__m512i>(indices)));
#elif defined(__AVX2__)
  return std::bit_cast<ByteVec>(_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(LoadAs<__m128i>(table)), std::bit_cast<__m256i>(indices)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(LoadAs<ByteVec>(table), indices);
#else
  for (Index i = 0; i < 4 * kLanes; ++i) {
    indices[i] = static_cast<const std::uint8_t*>(table)[indices[i] % 16];
  }
  return indices;
#endif
}

// That many low bits of each byte.
constexpr std::uint32_t LowBitsOfBytes(int bits) { return ((1U << bits) - 1) * 0x01010101U; }

// As a constant, it leaves kernels no choice to make while they run.
class StripLayout {
 public:
  constexpr explicit StripLayout(const WeightFormat& format)
      : format_(format), block_shift_(std::countr_zero(format.BlockColumns())) {
    for (std::size_t term = 0; term < kTermCount; ++term) {
      starts_[term + 1] =
          starts_[term] + kLanes * static_cast<Index>(ops::detail::TermBytes(format, term));
    }
  }

  constexpr const WeightFormat& format() const { return format_; }
  constexpr bool Has(Term term) const { return format_.terms[term].Exists(); }
  constexpr Index block_columns() const { return Index{1} << block_shift_; }

  // `columns` is whole groups.
  constexpr Index Bytes(Index columns) const {
    return CeilDiv(columns, block_columns()) * starts_[kTermCount] + CodeBytes(columns);
  }

  // Within a strip: the block and the group that hold a column, and within a block, a term.
  constexpr Index BlockStart(Index column) const {
    return (column >> block_shift_) * (starts_[kTermCount] + CodeBytes(block_columns()));
  }
  constexpr Index GroupStart(Index column) const {
    return ((column >> block_shift_) + 1) * starts_[kTermCount] + CodeBytes(column);
  }
  constexpr Index TermStart(std::size_t term) const { return starts_[term]; }

  // The codes of four neighbouring columns, a byte each.
  INFINI_INLINE BitVec Codes(const char* group, int quad) const {
    const auto part = [&](Plane plane) __attribute__((always_inline)) {
      const auto word = LoadAs<BitVec>(group + plane.WordOf(quad) * sizeof(BitVec));
      return ((word >> plane.ShiftOf(quad)) & LowBitsOfBytes(plane.bits)) << plane.first;
    };
    const Plane high = Plane::High(format_.code.bits);
    const BitVec low = part(Plane::Low(format_.code.bits));
    return high.bits > 0 ? low | part(high) : low;
  }

  // The number of a term that a column has. Those of under 8 bits follow each other without gaps.
  INFINI_INLINE Vec Values(const char* block, Term term, Index column) const {
    const auto [number, span] = format_.terms[term];
    const Index bit = ((column & (block_columns() - 1)) >> std::countr_zero(span)) * number.bits;
    const char* from = block + starts_[term] + (bit >> 3) * kLanes;
    if (number == ops::detail::kFloat32Number) return LoadAs<Vec>(from);
    if (number == ops::detail::kFloat16Number) return Load(reinterpret_cast<const Float16*>(from));
    if (number.bits == 16) return Load(reinterpret_cast<const BFloat16*>(from));
    BitVec bits = LoadBytes(from);
    if (number.bits == 6) bits |= LoadBytes(from + ((bit & 7) > 2 ? kLanes : 0)) << 8;
    if (number.bits < 8) bits = (bits >> static_cast<int>(bit & 7)) & ((1U << number.bits) - 1);
    const auto whole = std::bit_cast<IntVec>(bits);
    switch (number.kind) {
      case Number::Kind::kExponent:
        return std::bit_cast<Vec>(whole < 2 ? (whole + 1) << 21 : (whole - 1) << 23);
      case Number::Kind::kSigned:
        return ToFloats(std::bit_cast<IntVec>(bits << 24) >> 24);
      case Number::Kind::kNegated:
        return -ToFloats(whole);
      default:
        return ToFloats(whole - number.zero);
    }
  }

  INFINI_INLINE Vec Scales(const char* block, Index column) const {
    return Nested(block, kScale, kOuterScale, column);
  }
  INFINI_INLINE Vec Offsets(const char* block, Index column) const {
    return Nested(block, kOffset, kOuterOffset, column);
  }

 private:
  constexpr Index CodeBytes(Index columns) const {
    return (columns >> std::countr_zero(ops::detail::kPackedGroupSize)) * format_.code.bits *
           Index{sizeof(BitVec)};
  }

  INFINI_INLINE Vec Nested(const char* block, Term inner, Term outer, Index column) const {
    const Vec values = Values(block, inner, column);
    return Has(outer) ? values * Values(block, outer, column) : values;
  }

  WeightFormat format_;
  int block_shift_;
  Index starts_[kTermCount + 1] = {};
};

}  // namespace infini::cpu
