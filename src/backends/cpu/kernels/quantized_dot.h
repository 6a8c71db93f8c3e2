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

// Sums over one group. Inputs must be within ±127. `start` takes away what the factors' zero adds.
template <FactorRange kFactors>
class GroupDots {
  static constexpr bool kIsSigned = kFactors == FactorRange::kSigned;

 public:
  INFINI_INLINE IntVec End() const { return sums_; }

#if defined(INFINI_VNNI) || defined(__aarch64__)
  INFINI_INLINE void Begin(std::int32_t start) { sums_ = IntVec{} + start; }
  INFINI_INLINE void Add(IntVec factors, IntVec inputs, int /*quad*/, int /*quads*/) {
    sums_ = AddDots(sums_, factors, inputs);
  }
#else
  INFINI_INLINE void Begin(std::int32_t start) { sums_ = IntVec{} + (kIsSigned ? 0 : start); }

  // Quads come in order.
  INFINI_INLINE void Add(IntVec factors, IntVec inputs, int quad, int quads) {
    const ShortVec pairs = kIsSigned ? SignedPairSums(factors, inputs) : PairSums(factors, inputs);
    waiting_ = quad % kShortQuads == 0 ? pairs : waiting_ + pairs;
    if ((quad + 1) % kShortQuads != 0 && quad + 1 < quads) return Settle(waiting_);
    sums_ = AddDots(sums_, std::bit_cast<IntVec>(waiting_), IntVec{} + 0x00010001);
    Settle(sums_);
  }

 private:
  // So many pairs of products with 127 fit 16 bits.
  static constexpr int kShortQuads = kIsSigned ? 1 : kFactors == FactorRange::kBelow16 ? 8 : 2;

  // Or GCC puts off the additions, and keeps all their terms on the stack.
  template <typename Sums>
  INFINI_INLINE static void Settle([[maybe_unused]] Sums& sums) {
#ifdef __x86_64__
    asm("" : "+v"(sums));
#endif
  }

  ShortVec waiting_;
#endif

 private:
  IntVec sums_;
};

}  // namespace infini::cpu
