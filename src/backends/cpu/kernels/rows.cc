#include "backends/cpu/kernels/rows.h"

#include <algorithm>

namespace infini::cpu {
namespace {

template <typename Bits>
void CopyStrided(const void* from, Index from_stride, void* to, Index to_stride, Index count) {
  const auto* source = static_cast<const char*>(from);
  auto* target = static_cast<char*>(to);
  constexpr Index kSize = sizeof(Bits);
  if (from_stride == 0 && to_stride == 1) {
    const auto value = LoadAs<Bits>(source);
    for (Index i = 0; i < count; ++i) StoreAs(target + i * kSize, value);
    return;
  }
  for (Index i = 0; i < count; ++i) {
    StoreAs(target + i * to_stride * kSize, LoadAs<Bits>(source + i * from_stride * kSize));
  }
}

template <typename From, typename To>
void Convert(const From* from, Index from_stride, To* to, Index to_stride, Index count) {
  if constexpr (sizeof(From) <= 4 && sizeof(To) <= 4) {
    if (from_stride == 1 && to_stride == 1) {
      return ForEachVector(count,
                           [=](Index i, auto lanes) { lanes.Store(to + i, lanes.Load(from + i)); });
    }
  }
  if (from_stride == 0 && to_stride == 1 && count > 0) {
    std::fill_n(to, count, static_cast<To>(static_cast<float>(*from)));
    return;
  }
  for (Index i = 0; i < count; ++i) {
    to[i * to_stride] = static_cast<To>(static_cast<float>(from[i * from_stride]));
  }
}

}  // namespace

void CopyElements(const void* from, Index from_stride, void* to, Index to_stride, Index count,
                  std::size_t element_size) {
  if (count == 0) return;
  if (from_stride == 1 && to_stride == 1) {
    std::memmove(to, from, count * element_size);
  } else if (element_size == 1) {
    CopyStrided<std::uint8_t>(from, from_stride, to, to_stride, count);
  } else if (element_size == 2) {
    CopyStrided<std::uint16_t>(from, from_stride, to, to_stride, count);
  } else if (element_size == 4) {
    CopyStrided<std::uint32_t>(from, from_stride, to, to_stride, count);
  } else {
    CopyStrided<std::uint64_t>(from, from_stride, to, to_stride, count);
  }
}

void Widen(const void* from, DataType dtype, Index stride, Index count, float* to) {
  const auto widen = [&]<typename T>(T) {
    Convert(static_cast<const T*>(from), stride, to, 1, count);
  };
  dtype == DataType::kFloat64 ? widen(double{}) : rt::VisitFloat(dtype, widen);
}

void Narrow(const float* from, Index count, void* to, DataType dtype, Index stride) {
  const auto narrow = [&]<typename T>(T) { Convert(from, 1, static_cast<T*>(to), stride, count); };
  dtype == DataType::kFloat64 ? narrow(double{}) : rt::VisitFloat(dtype, narrow);
}

const float* AsFloats(const Tensor& vector, rt::Launch& launch) {
  if (vector.dtype() == DataType::kFloat32 && vector.IsContiguous()) {
    return static_cast<const float*>(vector.data());
  }
  auto* floats = launch.Scratch<float>(vector.numel());
  Widen(vector.data(), vector.dtype(), vector.stride(0), Count(vector), floats);
  return floats;
}

}  // namespace infini::cpu
