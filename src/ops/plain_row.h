// A row of quantised weights in the plain layout: its codes, and then each term's numbers. It is
// C++17, since device code reads it too.
#pragma once

#include <cstddef>

#include "ops/weight_format.h"

namespace infini::ops::detail {

// Zeros pad a quantised row to a multiple of this.
inline constexpr std::size_t kPackedGroupSize = 32;

// A group's codes are as many 32-bit words as a code has bits. They form a low plane, and for 3, 5
// or 6 bits also a high one. A quad is four neighbouring columns, a byte of a word each.
struct Plane {
  static constexpr Plane Low(int code_bits) {
    return {code_bits == 8 ? 8 : code_bits >= 4 ? 4 : 2, 0};
  }
  static constexpr Plane High(int code_bits) {
    return {code_bits - Low(code_bits).bits, Low(code_bits).bits};
  }

  constexpr int WordOf(int quad) const { return first + quad * bits / 8; }
  // Within each byte.
  constexpr int ShiftOf(int quad) const { return quad * bits % 8; }

  int bits;
  // Its lowest bit in a code, and also its first word in a group.
  int first;
};

class PlainRow {
 public:
  static constexpr std::size_t kAlignment = 16;

  constexpr PlainRow(const WeightFormat& format, std::size_t columns)
      : columns_((columns + kPackedGroupSize - 1) / kPackedGroupSize * kPackedGroupSize) {
    std::size_t bytes = columns_ * static_cast<std::size_t>(format.code.bits) / 8;
    for (std::size_t term = 0; term < kTermCount; ++term) {
      starts_[term] = bytes;
      const Shared& shared = format.terms[term];
      bytes += (shared.Count(columns_) * BitsOf(shared.number) + 7) / 8;
    }
    bytes_ = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  // Two 4-bit numbers share a byte, the earlier in its low half. One of 6 bits has a whole byte.
  static constexpr std::size_t BitsOf(Number number) {
    return number.bits == 6 ? 8 : static_cast<std::size_t>(number.bits);
  }

  // With those that pad it.
  constexpr std::size_t columns() const { return columns_; }
  constexpr std::size_t bytes() const { return bytes_; }
  // In bytes.
  constexpr std::size_t StartOf(Term term) const { return starts_[term]; }

 private:
  std::size_t columns_;
  std::size_t starts_[kTermCount] = {};
  std::size_t bytes_ = 0;
};

}  // namespace infini::ops::detail
