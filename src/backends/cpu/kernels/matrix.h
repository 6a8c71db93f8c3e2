#pragma once

#include "backends/cpu/kernels/rows.h"

namespace infini::cpu {

// A strided matrix of floats: a 2-d tensor that is cheap enough to slice inside a loop.
struct Matrix {
  char* data = nullptr;
  DataType dtype = DataType::kFloat32;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 0;

  // The last two axes of `tensor`, `offset` elements on.
  static Matrix Of(const Tensor& tensor, Index offset = 0) {
    return {Address(tensor, offset), tensor.dtype(),    Extent(tensor, -2),
            Extent(tensor, -1),      tensor.stride(-2), tensor.stride(-1)};
  }

  static Matrix Of(float* data, Index rows, Index columns, Index row_stride) {
    return {reinterpret_cast<char*>(data), DataType::kFloat32, rows, columns, row_stride, 1};
  }

  Index element_size() const { return dtype == DataType::kFloat32 ? 4 : 2; }
  bool HasDenseRows() const { return column_stride == 1 || columns == 1; }
  bool HasDenseColumns() const { return row_stride == 1 || rows == 1; }

  char* At(Index row, Index column) const {
    return data + (row * row_stride + column * column_stride) * element_size();
  }

  Matrix Block(Index row, Index column, Index height, Index width) const {
    return {At(row, column), dtype, height, width, row_stride, column_stride};
  }

  Matrix T() const { return {data, dtype, columns, rows, column_stride, row_stride}; }
};

// Copy a matrix to and from f32 rows that lie `stride` apart, transposing in registers if need be.
void WidenMatrix(const Matrix& from, float* to, Index stride);
void NarrowMatrix(const float* from, Index stride, const Matrix& to);

}  // namespace infini::cpu
