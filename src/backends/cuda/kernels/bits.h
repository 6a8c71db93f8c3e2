// Elements of any dtype as plain bits, for kernels that only move them or that are not hot.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/view.h"

namespace infini::gpu {

using Bits = std::uint64_t;

// `size` is 1, 2, 4 or 8, and the bits above it are 0.
GPU_HOST_INLINE Bits LoadBits(const void* from, int size) {
  if (size == 1) return *static_cast<const std::uint8_t*>(from);
  if (size == 2) return *static_cast<const std::uint16_t*>(from);
  if (size == 4) return *static_cast<const std::uint32_t*>(from);
  return *static_cast<const Bits*>(from);
}

GPU_INLINE void StoreBits(void* to, int size, Bits bits) {
  if (size == 1) {
    *static_cast<std::uint8_t*>(to) = static_cast<std::uint8_t>(bits);
  } else if (size == 2) {
    *static_cast<std::uint16_t*>(to) = static_cast<std::uint16_t>(bits);
  } else if (size == 4) {
    *static_cast<std::uint32_t*>(to) = static_cast<std::uint32_t>(bits);
  } else {
    *static_cast<Bits*>(to) = bits;
  }
}

GPU_HOST_INLINE std::int64_t ExtendSign(Bits bits, int size) {
  const int unused = 64 - 8 * size;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

// What one thread moves: a whole pack, or a single element in the first word.
using Unit = Pack<Bits>;

GPU_INLINE Unit LoadUnit(const void* from, int size) {
  if (size == kPackBytes) return LoadPack(static_cast<const Bits*>(from));
  return {{LoadBits(from, size), 0}};
}

GPU_INLINE void StoreUnit(void* to, int size, const Unit& unit) {
  if (size == kPackBytes) {
    StorePack(static_cast<Bits*>(to), unit);
  } else {
    StoreBits(to, size, unit[0]);
  }
}

// Of an element of `size` bytes.
GPU_INLINE char* AddressOf(const View& view, Index position, int size) {
  return static_cast<char*>(view.data) + view.Offset(position) * size;
}

inline int SizeOf(const Tensor& tensor) { return static_cast<int>(tensor.element_size()); }

GPU_HOST_INLINE constexpr bool IsSignedInteger(DataType dtype) { return dtype <= DataType::kInt64; }

}  // namespace infini::gpu
