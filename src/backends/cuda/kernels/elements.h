// Loading and storing elements: 16 bytes at a time where the dtype is a template argument, and one
// at a time where it is known only at run time. Arithmetic is in f32.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backends/cuda/kernels/launch.h"

namespace infini::gpu {

inline constexpr float kInfinity = HUGE_VALF;
inline constexpr int kPackBytes = 16;

template <typename T>
inline constexpr int kPackSize = kPackBytes / static_cast<int>(sizeof(T));

GPU_HOST_INLINE constexpr bool IsFloat(DataType dtype) {
  return dtype == DataType::kFloat32 || dtype == DataType::kFloat16 || dtype == DataType::kBFloat16;
}

// Calls `visit(T{})` with the device's type for a float dtype.
template <typename Visitor>
decltype(auto) VisitFloat(DataType dtype, Visitor&& visit) {
  if (dtype == DataType::kFloat16) return visit(Half{});
  if (dtype == DataType::kBFloat16) return visit(BFloat16{});
  return visit(float{});
}

template <typename To, typename From>
GPU_HOST_INLINE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

template <typename T>
GPU_INLINE float ToFloat(T value) {
  return static_cast<float>(value);
}

// As a shift, which a compiler repeats where it would keep a conversion's result in a register.
GPU_INLINE float ToFloat(BFloat16 value) {
  return BitCast<float>(std::uint32_t{BitCast<std::uint16_t>(value)} << 16);
}

template <typename T>
GPU_INLINE T FromFloat(float value) {
  return static_cast<T>(value);
}

// The type that moves `kBytes` in one instruction.
template <std::size_t kBytes>
using Word = std::conditional_t<
    kBytes == 1, std::uint8_t,
    std::conditional_t<kBytes == 2, std::uint16_t,
                       std::conditional_t<kBytes == 4, std::uint32_t,
                                          std::conditional_t<kBytes == 8, uint2, uint4>>>>;

// Neighbouring elements that move together. In memory they are aligned to their size, or to 16
// bytes if they are larger.
template <typename T, int kCount = kPackSize<T>>
struct alignas(Min<std::size_t>(sizeof(T) * kCount, kPackBytes)) Pack {
  static constexpr int kSize = kCount;

  GPU_INLINE T& operator[](int i) { return elements[i]; }
  GPU_INLINE const T& operator[](int i) const { return elements[i]; }

  T elements[kCount];
};

template <typename T, int kCount>
using PackWords = Pack<Word<sizeof(T) * kCount>, CeilDiv(sizeof(T) * kCount, kPackBytes)>;

template <int kCount, typename T>
GPU_INLINE Pack<T, kCount> LoadPack(const T* from) {
  PackWords<T, kCount> words;
#pragma unroll
  for (int i = 0; i < words.kSize; ++i) {
    words[i] = reinterpret_cast<const Word<sizeof(T) * kCount>*>(from)[i];
  }
  return BitCast<Pack<T, kCount>>(words);
}

template <typename T>
GPU_INLINE Pack<T> LoadPack(const T* from) {
  return LoadPack<kPackSize<T>, T>(from);
}

template <typename T>
GPU_INLINE void StoreWord(T* to, T word) {
  *to = word;
}

#ifdef __NVCC__
// nvcc may split a plain assignment of the struct into four stores.
GPU_INLINE void StoreWord(uint4* to, uint4 word) { __stwb(to, word); }
#endif

// To global memory only.
template <typename T, int kCount>
GPU_INLINE void StorePack(T* to, const Pack<T, kCount>& pack) {
  const auto words = BitCast<PackWords<T, kCount>>(pack);
#pragma unroll
  for (int i = 0; i < words.kSize; ++i) {
    StoreWord(reinterpret_cast<Word<sizeof(T) * kCount>*>(to) + i, words[i]);
  }
}

template <typename T, int kCount>
GPU_INLINE void LoadFloats(const T* from, float (&values)[kCount]) {
  const auto pack = LoadPack<kCount>(from);
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = ToFloat(pack[i]);
}

template <typename T, int kCount>
GPU_INLINE void StoreFloats(T* to, const float (&values)[kCount]) {
  Pack<T, kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack[i] = FromFloat<T>(values[i]);
  StorePack(to, pack);
}

// `dtype` is f32, f16 or bf16, and `offset` counts elements.
GPU_INLINE float LoadFloat(const void* base, DataType dtype, Index offset) {
  if (dtype == DataType::kFloat32) return static_cast<const float*>(base)[offset];
  const Half bits = static_cast<const Half*>(base)[offset];
  return dtype == DataType::kFloat16 ? ToFloat(bits) : ToFloat(BitCast<BFloat16>(bits));
}

GPU_INLINE void StoreFloat(void* base, DataType dtype, Index offset, float value) {
  if (dtype == DataType::kFloat32) {
    static_cast<float*>(base)[offset] = value;
  } else if (dtype == DataType::kFloat16) {
    static_cast<Half*>(base)[offset] = FromFloat<Half>(value);
  } else {
    static_cast<BFloat16*>(base)[offset] = FromFloat<BFloat16>(value);
  }
}

// A pack of a float dtype that is known only at run time.
template <int kCount>
GPU_INLINE void LoadFloats(const void* base, DataType dtype, Index offset,
                           float (&values)[kCount]) {
  if (dtype == DataType::kFloat32) {
    LoadFloats(static_cast<const float*>(base) + offset, values);
  } else if (dtype == DataType::kFloat16) {
    LoadFloats(static_cast<const Half*>(base) + offset, values);
  } else {
    LoadFloats(static_cast<const BFloat16*>(base) + offset, values);
  }
}

template <int kCount>
GPU_INLINE void StoreFloats(void* base, DataType dtype, Index offset,
                            const float (&values)[kCount]) {
  if (dtype == DataType::kFloat32) {
    StoreFloats(static_cast<float*>(base) + offset, values);
  } else if (dtype == DataType::kFloat16) {
    StoreFloats(static_cast<Half*>(base) + offset, values);
  } else {
    StoreFloats(static_cast<BFloat16*>(base) + offset, values);
  }
}

// `dtype` is int32, uint32 or int64.
GPU_INLINE Index LoadIndex(const void* base, DataType dtype, Index offset) {
  if (dtype == DataType::kInt64) return static_cast<const std::int64_t*>(base)[offset];
  const std::int32_t value = static_cast<const std::int32_t*>(base)[offset];
  return dtype == DataType::kInt32 ? Index{value} : Index{static_cast<std::uint32_t>(value)};
}

GPU_INLINE void StoreIndex(void* base, DataType dtype, Index offset, Index value) {
  if (dtype == DataType::kInt64) {
    static_cast<std::int64_t*>(base)[offset] = value;
  } else {
    static_cast<std::uint32_t*>(base)[offset] = static_cast<std::uint32_t>(value);
  }
}

}  // namespace infini::gpu
