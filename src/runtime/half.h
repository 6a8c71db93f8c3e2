// The two 16-bit float formats, one value at a time. Narrowing rounds to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace infini {

struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;

  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = is_nan ? 0x7fc0 : (wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16;
  }

  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;

  Float16() = default;

  explicit Float16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffffU;
    std::uint32_t narrow = 0;
    if (magnitude >= 0x47800000U) {
      narrow = magnitude > 0x7f800000U ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000U) {
      // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so this sum does the rounding.
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      narrow = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = narrow | ((wide >> 16) & 0x8000U);
  }

  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t wide = (magnitude << 13) + (magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U);
    if (magnitude < 0x400U) {
      wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
  }
};

}  // namespace infini
