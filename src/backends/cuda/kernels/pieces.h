// Cuts an elementwise call into launches.
#pragma once

#include <vector>

#include "backends/cuda/kernels/view.h"

namespace infini::gpu {

// One launch. Position `i` of every view is the same element, or the start of the same pack.
struct Piece {
  View out;
  View first;
  View second;
  Index count = 0;
  bool is_packed = false;
};

// `inputs` are up to two tensors that broadcast to `out`. Positions follow the order of `out` in
// memory, and stand for packs of `pack_size` elements wherever every operand allows that.
std::vector<Piece> PiecesOf(const Tensor& out, const std::vector<Tensor>& inputs, Index pack_size,
                            rt::Launch& launch);

// Declines the call if the dtype is f64 and the device has none.
void RequireDtype(DataType dtype);

}  // namespace infini::gpu
