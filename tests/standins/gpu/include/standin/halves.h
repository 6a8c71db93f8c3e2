// The 16-bit floating-point formats, rounded to nearest even.
#pragma once

#include <cstdint>

namespace standin::gpu {

template <typename To, typename From>
[[gnu::always_inline]] inline To BitCast(From from) {
  return __builtin_bit_cast(To, from);
}

[[gnu::always_inline]] inline float FromBf16(std::uint16_t bits) {
  return BitCast<float>(std::uint32_t{bits} << 16);
}

inline std::uint16_t ToBf16(float value) {
  const auto bits = BitCast<std::uint32_t>(value);
  if (__builtin_isnan(value)) return 0x7FFF;
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline float FromF16(std::uint16_t bits) {
  const std::uint32_t magnitude = (bits & 0x7FFFU) << 13;
  const std::uint32_t special = (bits & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
  // The product moves the exponent's bias from 15 to 127, and normalises subnormals.
  const auto scaled = BitCast<std::uint32_t>(BitCast<float>(magnitude) * 0x1p112F);
  return BitCast<float>(scaled | special | (bits & 0x8000U) << 16);
}

inline std::uint16_t ToF16(float value) {
  if (__builtin_isnan(value)) return 0x7FFF;
  const float size = __builtin_fabsf(value);
  const auto bits = BitCast<std::uint32_t>(size);
  std::uint32_t magnitude = 0x7C00;
  if (size < 0x1p-14F) {
    // The last place of 0.5 is that of a subnormal half, so the sum rounds to it.
    magnitude = BitCast<std::uint32_t>(size + 0.5F) - BitCast<std::uint32_t>(0.5F);
  } else if (size < 65520) {
    magnitude = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  }
  return static_cast<std::uint16_t>(magnitude | (BitCast<std::uint32_t>(value) >> 16 & 0x8000));
}

}  // namespace standin::gpu
