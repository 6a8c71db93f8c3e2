#include "backends/cpu/kernels/matrix.h"

#include <algorithm>

#include "backends/cpu/kernels/transpose.h"

namespace infini::cpu {
namespace {

template <typename From, typename To>
void CopyRows(const From* from, Index from_stride, To* to, Index to_stride, Index rows,
              Index columns) {
  for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    ForEachVector(columns, [=](Index i, auto lanes) { lanes.Store(to + i, lanes.Load(from + i)); });
  }
}

// `from` has `rows` and `columns`; `to` has them the other way round.
template <typename From, typename To>
void CopyTransposed(const From* from, Index from_stride, To* to, Index to_stride, Index rows,
                    Index columns) {
  for (Index column = 0; column < columns; column += kLanes) {
    for (Index row = 0; row < rows; row += kLanes) {
      const From* source = from + row * from_stride + column;
      To* target = to + column * to_stride + row;
      const Index height = std::min(kLanes, rows - row);
      const Index width = std::min(kLanes, columns - column);
      if (height == kLanes && width == kLanes) {
        Vec square[kLanes];
        INFINI_UNROLL
        for (Index i = 0; i < kLanes; ++i) square[i] = Load(source + i * from_stride);
        Transpose(square);
        INFINI_UNROLL
        for (Index i = 0; i < kLanes; ++i) Store(target + i * to_stride, square[i]);
      } else {
        Vec square[kLanes] = {};
        for (Index i = 0; i < height; ++i) square[i] = LoadFirst(source + i * from_stride, width);
        Transpose(square);
        for (Index i = 0; i < width; ++i) StoreFirst(target + i * to_stride, square[i], height);
      }
    }
  }
}

}  // namespace

void WidenMatrix(const Matrix& from, float* to, Index stride) {
  rt::VisitFloat(from.dtype, [&]<typename T>(T) {
    const auto* data = reinterpret_cast<const T*>(from.data);
    if (from.column_stride == 1) {
      CopyRows(data, from.row_stride, to, stride, from.rows, from.columns);
    } else if (from.row_stride == 1) {
      CopyTransposed(data, from.column_stride, to, stride, from.columns, from.rows);
    } else {
      for (Index row = 0; row < from.rows; ++row) {
        Widen(from.At(row, 0), from.dtype, from.column_stride, from.columns, to + row * stride);
      }
    }
  });
}

void NarrowMatrix(const float* from, Index stride, const Matrix& to) {
  rt::VisitFloat(to.dtype, [&]<typename T>(T) {
    auto* data = reinterpret_cast<T*>(to.data);
    if (to.column_stride == 1) {
      CopyRows(from, stride, data, to.row_stride, to.rows, to.columns);
    } else if (to.row_stride == 1) {
      CopyTransposed(from, stride, data, to.column_stride, to.rows, to.columns);
    } else {
      for (Index row = 0; row < to.rows; ++row) {
        Narrow(from + row * stride, to.columns, to.At(row, 0), to.dtype, to.column_stride);
      }
    }
  });
}

}  // namespace infini::cpu
