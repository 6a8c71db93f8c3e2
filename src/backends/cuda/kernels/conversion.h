// One element from any dtype to any other, with the CPU's results. `kHasF64` is false in the device
// code of a vendor whose devices have no `double`.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/kernels/bits.h"

namespace infini::gpu {

// A value out of range gives the lowest int32 or int64, as x86-64 does, cut to the dtype's size.
template <typename Real>
GPU_HOST_INLINE Bits Truncate(Real value, DataType to) {
  if (to == DataType::kUInt64 && value >= Real{0x1p63}) {
    return value < Real{0x1p64} ? static_cast<Bits>(value) : 0;
  }
  const bool is_short = to <= DataType::kInt32 || to == DataType::kUInt16;
  const Real limit = is_short ? Real{0x1p31} : Real{0x1p63};
  return static_cast<std::int64_t>(value >= -limit && value < limit ? value : -limit);
}

// The f32 from which a 16-bit float is rounded. An inexact f64 goes to the neighbour whose last bit
// is set, so that the two roundings come out as one.
template <typename Number>
GPU_HOST_INLINE float BeforeNarrowing(Number value) {
  const auto nearest = static_cast<float>(value);
  if constexpr (std::is_same_v<Number, double>) {
    const double size = fabs(value);
    const double rounded = fabsf(nearest);
    if (rounded > size) return BitCast<float>((BitCast<std::uint32_t>(nearest) - 1) | 1U);
    if (rounded < size) return BitCast<float>(BitCast<std::uint32_t>(nearest) | 1U);
  }
  return nearest;
}

// The bits above the dtype's size are arbitrary.
template <bool kHasF64, typename Number>
GPU_HOST_INLINE Bits Encode(Number value, DataType to) {
  if (to == DataType::kBool) return value != 0 ? 1 : 0;
  if (to == DataType::kFloat32) return BitCast<std::uint32_t>(static_cast<float>(value));
  if (to == DataType::kFloat16) {
    return BitCast<std::uint16_t>(static_cast<Half>(BeforeNarrowing(value)));
  }
  if (to == DataType::kBFloat16) {
    return BitCast<std::uint16_t>(static_cast<BFloat16>(BeforeNarrowing(value)));
  }
  if constexpr (kHasF64) {
    if (to == DataType::kFloat64) return BitCast<Bits>(static_cast<double>(value));
  }
  if constexpr (std::is_integral_v<Number>) {
    return static_cast<Bits>(value);
  } else {
    return Truncate(value, to);
  }
}

// `size` is that of `from`.
template <bool kHasF64>
GPU_HOST_INLINE Bits ConvertBits(Bits bits, int size, DataType from, DataType to) {
  if (from == to) return bits;
  if constexpr (kHasF64) {
    if (from == DataType::kFloat64) return Encode<true>(BitCast<double>(bits), to);
  }
  if (IsFloat(from)) {
    const auto low = static_cast<std::uint16_t>(bits);
    const float value = from == DataType::kFloat32
                            ? BitCast<float>(static_cast<std::uint32_t>(bits))
                        : from == DataType::kFloat16 ? static_cast<float>(BitCast<Half>(low))
                                                     : static_cast<float>(BitCast<BFloat16>(low));
    return Encode<kHasF64>(value, to);
  }
  if (IsSignedInteger(from)) return Encode<kHasF64>(ExtendSign(bits, size), to);
  return Encode<kHasF64>(from == DataType::kBool ? Bits{bits != 0} : bits, to);
}

}  // namespace infini::gpu
