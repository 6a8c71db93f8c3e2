// Two ways to reach a row of floats, so that one kernel is written for both: as 16-byte packs of a
// known type, or element by element, with any stride and the dtype known only at run time.
#pragma once

#include <cstdint>

#include "backends/cuda/kernels/view.h"

namespace infini::gpu {

template <typename T>
class PackedRow {
 public:
  static constexpr int kCount = kPackSize<T>;
  // Whether results are rounded so coarsely that the approximate instructions do.
  static constexpr bool kIsCoarse = sizeof(T) == 2;
  using Stored = Pack<T>;
  // Kept as elements, each 16-bit one would take a register of its own.
  using Compact = Pack<std::uint32_t>;

  GPU_INLINE PackedRow(const View& starts, Index row, Index /*stride*/)
      : data_(&starts.At<T>(row)) {}

  GPU_INLINE Stored Load(Index unit) const { return LoadPack(data_ + unit * kCount); }
  GPU_INLINE void Store(Index unit, const Stored& pack) const {
    StorePack(data_ + unit * kCount, pack);
  }
  GPU_INLINE T Round(float value) const { return FromFloat<T>(value); }

 private:
  T* data_;
};

class StridedRow {
 public:
  static constexpr int kCount = 1;
  static constexpr bool kIsCoarse = false;
  using Stored = Pack<float, 1>;
  using Compact = Stored;

  GPU_INLINE StridedRow(const View& starts, Index row, Index stride)
      : data_(starts.data), start_(starts.Offset(row)), stride_(stride), dtype_(starts.dtype) {}

  GPU_INLINE Stored Load(Index unit) const {
    return {{LoadFloat(data_, dtype_, start_ + unit * stride_)}};
  }
  GPU_INLINE void Store(Index unit, const Stored& pack) const {
    StoreFloat(data_, dtype_, start_ + unit * stride_, pack[0]);
  }
  GPU_INLINE float Round(float value) const {
    if (dtype_ == DataType::kFloat16) return ToFloat(FromFloat<Half>(value));
    return dtype_ == DataType::kBFloat16 ? ToFloat(FromFloat<BFloat16>(value)) : value;
  }

 private:
  void* data_;
  Index start_;
  Index stride_;
  DataType dtype_;
};

template <typename Row>
GPU_INLINE Row RowAt(const Rows& rows, Index row) {
  return Row(rows.starts, row, rows.stride);
}

// The unit whose element `i` is `value(i)`, rounded to the row's dtype.
template <typename Row, typename Value>
GPU_INLINE typename Row::Stored Rounded(const Row& row, Value value) {
  typename Row::Stored pack;
#pragma unroll
  for (int i = 0; i < Row::kCount; ++i) pack[i] = row.Round(value(i));
  return pack;
}

template <typename Row>
GPU_INLINE float Exponential(float x) {
  return Row::kIsCoarse ? __expf(x) : expf(x);
}

template <typename Row>
struct RowTag {
  using Type = Row;
};

// Calls `visit(RowTag<Row>{})`.
template <typename Visitor>
void VisitRow(DataType dtype, bool is_packed, Visitor visit) {
  if (!is_packed) return visit(RowTag<StridedRow>{});
  VisitFloat(dtype, [&](auto zero) { visit(RowTag<PackedRow<decltype(zero)>>{}); });
}

}  // namespace infini::gpu
