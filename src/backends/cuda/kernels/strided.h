// A tensor of at most two axes as a kernel parameter. It takes any strides without a copy.
#pragma once

#include <optional>

#include "backends/cuda/kernels/elements.h"

namespace infini::gpu {

struct Strided {
  // Null for an absent tensor.
  void* data = nullptr;
  DataType dtype = DataType::kFloat32;
  Index row_stride = 0;
  Index stride = 0;

  GPU_INLINE Index Offset(Index row, Index column) const {
    return row * row_stride + column * stride;
  }
  template <typename T>
  GPU_INLINE T& At(Index row, Index column) const {
    return static_cast<T*>(data)[Offset(row, column)];
  }
  GPU_INLINE float Float(Index row, Index column) const {
    return LoadFloat(data, dtype, Offset(row, column));
  }
  GPU_INLINE Index Integer(Index row, Index column) const {
    return LoadIndex(data, dtype, Offset(row, column));
  }
  GPU_INLINE void SetFloat(Index row, Index column, float value) const {
    StoreFloat(data, dtype, Offset(row, column), value);
  }
  GPU_INLINE void SetInteger(Index row, Index column, Index value) const {
    StoreIndex(data, dtype, Offset(row, column), value);
  }
};

// Missing axes and those of length 1 repeat, so a vector is every row.
inline Strided StridedOf(const Tensor& tensor) {
  const auto stride = [&](Index axis) -> Index {
    return static_cast<Index>(tensor.ndim()) < -axis || tensor.size(axis) == 1
               ? 0
               : tensor.stride(axis);
  };
  return {tensor.data(), tensor.dtype(), stride(-2), stride(-1)};
}

inline Strided StridedOf(const std::optional<Tensor>& tensor) {
  return tensor ? StridedOf(*tensor) : Strided{};
}

// Whether each row is dense and starts on a 16-byte boundary. It may end anywhere.
inline bool HasAlignedRows(const Tensor& matrix) {
  const Strided strided = StridedOf(matrix);
  const auto bytes = static_cast<std::uintptr_t>(strided.row_stride) * matrix.element_size();
  return strided.stride == 1 && (reinterpret_cast<std::uintptr_t>(matrix.data()) | bytes) % 16 == 0;
}

}  // namespace infini::gpu
