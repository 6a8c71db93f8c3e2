// Views of a dense tensor under another shape.
#pragma once

#include <cstdint>
#include <vector>

#include "infini/ops/types.h"
#include "runtime/views.h"

namespace infini::ops {

inline Tensor Reshape(const Tensor& dense, const std::vector<std::int64_t>& shape) {
  return {dense.data(), Tensor::Shape(shape), dense.dtype(), dense.device()};
}

// One of 1 axis or more that is not empty, as a matrix whose rows are its last axis.
inline Tensor AsRows(const Tensor& dense) {
  const std::int64_t width = rt::Extent(dense, -1);
  return Reshape(dense, {rt::Count(dense) / width, width});
}

}  // namespace infini::ops
