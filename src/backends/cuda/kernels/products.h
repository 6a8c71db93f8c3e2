// A matrix product on whichever of BLAS and our own kernel suits it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "infini/rt/tensor_view.h"
#include "runtime/launch.h"

namespace infini::gpu {

// `out [..., M, N] = alpha * x [..., M, K] @ y [..., N, K].T + beta * addend`. `x` is f32, or of
// the dtype of `y`.
struct Product {
  rt::TensorView x;
  rt::TensorView y;
  rt::TensorView out;
  std::optional<rt::TensorView> addend;
  float alpha = 1;
  float beta = 1;
  // If set, `y` is only a shape, and this writes its rows from `first` on.
  std::function<void(std::int64_t first, const rt::TensorView& to)> write_y = nullptr;
};

void Multiply(Product product, rt::Launch& launch);

// A right operand that must be copied is taken in slabs of this many rows, so that converting a
// model's largest weight does not double it.
std::int64_t SlabRows(std::int64_t row_elements);

}  // namespace infini::gpu
