// Products of a few rows with a large matrix, whose time is that of reading the matrix.
#pragma once

#include <optional>

#include "infini/rt/tensor_view.h"
#include "runtime/launch.h"

namespace infini::gpu {

// `out [..., M, N] = alpha * x [..., M, K] @ y [..., N, K].T + beta * addend`.
struct Product {
  rt::TensorView x;
  rt::TensorView y;
  rt::TensorView out;
  std::optional<rt::TensorView> addend;
  float alpha = 1;
  float beta = 1;
};

bool HasFewRows(const Product& product);

// The addend has the shape of `out`.
void MultiplyFewRows(const Product& product, rt::Launch& launch);

}  // namespace infini::gpu
