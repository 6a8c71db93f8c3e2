// Included ahead of the AVX512-BF16 sources, in tests: VDPBF16PS as Intel's manual defines it.
#pragma once

#include "backends/cpu/kernels/simd.h"

namespace infini::test {

inline __m512 FlushSubnormals(__m512 v) {
  const auto bits = std::bit_cast<cpu::BitVec>(v);
  return std::bit_cast<__m512>((bits & 0x7f800000U) == 0 ? bits & 0x80000000U : bits);
}

// Two FMAs, that of the upper halves first, with subnormal inputs and results taken as zero.
[[gnu::noinline]] inline __m512 DotPairs(__m512 sums, __m512bh a, __m512bh b) {
  for (const int shift : {0, 16}) {
    const auto half = [shift](__m512bh pairs) {
      const cpu::BitVec bits = std::bit_cast<cpu::BitVec>(pairs) << shift & 0xffff0000U;
      return FlushSubnormals(std::bit_cast<__m512>(bits));
    };
    sums = FlushSubnormals(_mm512_fmadd_ps(half(a), half(b), FlushSubnormals(sums)));
  }
  return sums;
}

}  // namespace infini::test

#define _mm512_dpbf16_ps infini::test::DotPairs
