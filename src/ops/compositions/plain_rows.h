// Reads quantised weights in the plain layout, which ops/plain_row.h describes.
#pragma once

#include "ops/compositions/composer.h"
#include "ops/weight_format.h"

namespace infini::ops::compose {

inline constexpr Primitives kDequantizing = kGathering | kAdd | kMul;

// f32 `[rows, columns]`, not dense. The temporaries are many times that, so callers pass a few
// rows.
Tensor Dequantize(Composer& c, const Tensor& packed, const detail::WeightFormat& format,
                  Index columns);

// Of bytes `[runs, width]`, f32 `[runs, 8 / bits, width]`: their fields, from the lowest up.
Tensor FieldsOf(Composer& c, const Tensor& bytes, int bits);

// The bytes of dense `packed` as a matrix of another dtype.
inline Tensor ViewAs(const Tensor& packed, DataType dtype) {
  const std::size_t columns = packed.size(1) / rt::ElementSize(dtype);
  return {packed.data(), {packed.size(0), columns}, dtype, packed.device()};
}

}  // namespace infini::ops::compose
