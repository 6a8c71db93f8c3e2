// A tensor as a kernel's parameter: any strides, with 64-bit offsets.
#pragma once

#include <cstdint>
#include <optional>

#include "backends/cuda/kernels/elements.h"

namespace infini::gpu {

// Divides by a number that the host knows. GPUs have no divide instruction, so where both numbers
// fit 31 bits this is a multiplication and a shift (Granlund and Montgomery's).
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(Index value);

  GPU_HOST_INLINE Index value() const { return value_; }

  // `count` is not negative.
  GPU_INLINE Index Divide(Index count) const {
    if (((count | value_) >> 31) != 0) return count / value_;
    return DivideNarrow(static_cast<int>(count));
  }

  // The same where both are known to fit 31 bits.
  GPU_HOST_INLINE int narrow() const { return static_cast<int>(value_); }
  GPU_INLINE int DivideNarrow(int count) const {
    const auto bits = static_cast<std::uint32_t>(count);
    return static_cast<int>((__umulhi(bits, multiplier_) + bits) >> shift_);
  }

  // Divides `count` in place, and returns the remainder.
  GPU_INLINE Index Split(Index& count) const {
    const Index whole = count;
    count = Divide(whole);
    return whole - count * value_;
  }

 private:
  Index value_ = 1;
  std::uint32_t multiplier_ = 1;
  std::uint32_t shift_ = 0;
};

// Elements by their row-major position. Axes that continue one another are merged, so a dense
// tensor costs no division. One that was never set has null `data`.
struct View {
  static constexpr int kMaxAxes = 6;

  // In elements.
  GPU_INLINE Index Offset(Index position) const {
    Index offset = 0;
#pragma unroll 1
    for (int axis = 0; axis < inner_axes; ++axis) {
      offset += extents[axis].Split(position) * strides[axis];
    }
    return offset + position * outer_stride;
  }

  template <typename T>
  GPU_INLINE T& At(Index position) const {
    return static_cast<T*>(data)[Offset(position)];
  }

  GPU_INLINE float Float(Index position) const { return LoadFloat(data, dtype, Offset(position)); }
  GPU_INLINE Index Integer(Index position) const {
    return LoadIndex(data, dtype, Offset(position));
  }
  GPU_INLINE void SetFloat(Index position, float value) const {
    StoreFloat(data, dtype, Offset(position), value);
  }
  GPU_INLINE void SetInteger(Index position, Index value) const {
    StoreIndex(data, dtype, Offset(position), value);
  }

  void* data = nullptr;
  DataType dtype = DataType::kFloat32;
  int inner_axes = 0;
  Index outer_stride = 0;
  // Innermost first.
  Divisor extents[kMaxAxes - 1];
  Index strides[kMaxAxes - 1] = {};
};

// The rows along a tensor's last axis.
struct Rows {
  template <typename T>
  GPU_INLINE T* Row(Index row) const {
    return &starts.At<T>(row);
  }

  GPU_INLINE float Float(Index row, Index column) const {
    return LoadFloat(starts.data, starts.dtype, starts.Offset(row) + column * stride);
  }

  View starts;
  Index stride = 0;
};

// Whether at most `View::kMaxAxes` axes are left after merging, with and without the last one.
bool FitsView(const Tensor& tensor);

// A tensor that does not fit is read from a dense copy, so one to be written goes through `Output`.
View ViewOf(const Tensor& tensor, rt::Launch& launch);
Rows RowsOf(const Tensor& tensor, rt::Launch& launch);

inline View ViewOf(const std::optional<Tensor>& tensor, rt::Launch& launch) {
  return tensor ? ViewOf(*tensor, launch) : View{};
}

// Whether every row can be read as packs of `count` elements.
bool HasRunsOf(Index count, const Tensor& tensor);

// Whether every row is made of aligned 16-byte packs.
inline bool HasPackedRows(const Tensor& tensor) {
  return HasRunsOf(kPackBytes / static_cast<Index>(tensor.element_size()), tensor);
}

// Of a tensor that `HasRunsOf(count)`: the first element of each run.
Tensor RunStarts(Index count, const Tensor& tensor);

}  // namespace infini::gpu
