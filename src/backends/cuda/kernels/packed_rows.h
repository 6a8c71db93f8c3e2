// Products of a few rows with packed weights, which are unpacked in registers.
#pragma once

#include <optional>

#include "backends/cuda/kernels/packed_weights.h"

namespace infini::gpu {

// `out[r] = x[r] @ weight[e].T + bias[e]` for each row `r`, where `e` is `ids[r]`, or else 0.
struct PackedProduct {
  // `[..., K]`, from `InRuns`.
  Tensor x;
  PackedWeights weights;
  std::optional<Tensor> bias;
  // `[..., N]`.
  Tensor out;
  // A negative one gives zeros, and one past the matrices is the last.
  std::optional<Tensor> ids = std::nullopt;
  Index matrices = 1;
};

// `x`, or a copy whose rows zeros pad to whole, aligned runs.
Tensor InRuns(const Tensor& x, rt::Launch& launch);

// The weights are quantised, or else aligned and chosen by `ids`.
void MultiplyPackedRows(const PackedProduct& product, rt::Launch& launch);

}  // namespace infini::gpu
