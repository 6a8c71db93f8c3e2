// Reading the two 8-bit float formats, through float16, which every device converts in hardware.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/elements.h"

namespace infini::gpu {

struct E4M3 {
  std::uint8_t code;
};

struct E5M2 {
  std::uint8_t code;
};

GPU_INLINE float ToFloat(E5M2 value) {
  return ToFloat(BitCast<Half>(static_cast<std::uint16_t>(value.code << 8)));
}

GPU_INLINE float ToFloat(E4M3 value) {
  const unsigned size = value.code & 0x7fU;
  const unsigned bits = size == 0x7fU ? 0x7fffU : (value.code & 0x80U) << 8 | size << 7;
  // The exponents' biases are 7 and 15.
  return ToFloat(BitCast<Half>(static_cast<std::uint16_t>(bits))) * 256;
}

}  // namespace infini::gpu
