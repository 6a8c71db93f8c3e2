#pragma once

#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/simd.h"

namespace infini::cpu {

struct Rotation {
  // Both `[positions, R/2]`.
  Tensor cos;
  Tensor sin;
  // Pairs neighbours rather than halves.
  bool interleaved = false;
  bool inverse = false;
  // Where in a head the R rotated elements start.
  Index offset = 0;
};

// Rotates `heads [..., H, Dh]` in place. `positions` has the shape of the leading axes.
void Rotate(const Rotation& rotation, const Tensor& positions, const Tensor& heads);

}  // namespace infini::cpu
