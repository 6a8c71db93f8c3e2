// The exact dot product of a group's codes with int8 inputs, as each instruction set does it best.
#pragma once

#include "backends/cpu/kernels/integer_dot.h"
#include "backends/cpu/kernels/quantized_group.h"

namespace infini::cpu {

using ShortVec = std::int16_t __attribute__((vector_size(4 * kLanes)));

#if defined(__AVX2__) && !defined(INFINI_VNNI)
// The sums of neighbouring products of unsigned and signed bytes, which must fit 16 bits.
INFINI_INLINE ShortVec PairSums(IntVec left, IntVec right) {
#ifdef __AVX512F__
  return std::bit_cast<ShortVec>(
      _mm512_maddubs_epi16(std::bit_cast<__m512i>(left), std::bit_cast<__m512i>(right)));
#else
  return std::bit_cast<ShortVec>(
      _mm256_maddubs_epi16(std::bit_cast<__m256i>(left), std::bit_cast<__m256i>(right)));
#endif
}

// The same for signed bytes on the left, whose signs move to the right.
INFINI_INLINE ShortVec SignedPairSums(IntVec left, IntVec right) {
  using Signed = std::int8_t __attribute__((vector_size(4 * kLanes)));
  const auto a = std::bit_cast<Signed>(left);
#ifdef __AVX512F__
  const auto b = std::bit_cast<Signed>(right);
  return PairSums(std::bit_cast<IntVec>(_mm512_abs_epi8(std::bit_cast<__m512i>(a))),
                  std::bit_cast<IntVec>(a < 0 ? -b : b));
#else
  const auto signs = std::bit_cast<__m256i>(a);
  return PairSums(std::bit_cast<IntVec>(_mm256_abs_epi8(signs)),
                  std::bit_cast<IntVec>(_mm256_sign_epi8(std::bit_cast<__m256i>(right), signs)));
#endif
}
#elif !defined(__AVX2__) && !defined(__aarch64__)
// Two products of signed bytes from the same lane in each element.
INFINI_INLINE ShortVec SignedPairSums(IntVec left, IntVec right) {
  const auto a = std::bit_cast<ShortVec>(left);
  const auto b = std::bit_cast<ShortVec>(right);
  return (a << 8 >> 8) * (b << 8 >> 8) + (a >> 8) * (b >> 8);
}
INFINI_INLINE ShortVec PairSums(IntVec left, IntVec right) { return SignedPairSums(left, right); }
#endif

// Sums over one group. Inputs must be within ±127.
template <FactorRange kFactors>
class GroupDots {
  static constexpr bool kIsSigned = kFactors == FactorRange::kSigned;

 public:
  // `start` takes away what the factors' zero adds to the sum.
#if defined(INFINI_VNNI) || defined(__aarch64__)
  INFINI_INLINE void Begin(std::int32_t start) { sums_ = IntVec{} + start; }
  INFINI_INLINE void Add(IntVec factors, IntVec inputs) { sums_ = AddDots(sums_, factors, inputs); }
  INFINI_INLINE IntVec End(std::int32_t /*start*/) const { return sums_; }
#else
  INFINI_INLINE void Begin(std::int32_t /*start*/) { sums_ = IntVec{}; }

  INFINI_INLINE void Add(IntVec factors, IntVec inputs) {
    const ShortVec pairs = kIsSigned ? SignedPairSums(factors, inputs) : PairSums(factors, inputs);
    if constexpr (kStaysShort) {
      sums_ = std::bit_cast<IntVec>(std::bit_cast<ShortVec>(sums_) + pairs);
    } else {
      sums_ = AddDots(sums_, std::bit_cast<IntVec>(pairs), Ones());
    }
#ifdef __x86_64__
    // Or GCC puts off the additions, and keeps all their terms on the stack.
    asm("" : "+v"(sums_));
#endif
  }

  INFINI_INLINE IntVec End(std::int32_t start) const {
    if constexpr (kStaysShort) return AddDots(IntVec{} + start, sums_, Ones());
    return kIsSigned ? sums_ : sums_ + start;
  }

 private:
  // 16 products of at most 15 * 127 fit 16 bits.
  static constexpr bool kStaysShort = kFactors == FactorRange::kBelow16;

  INFINI_INLINE static IntVec Ones() { return IntVec{} + 0x00010001; }
#endif

 private:
  IntVec sums_;
};

}  // namespace infini::cpu
