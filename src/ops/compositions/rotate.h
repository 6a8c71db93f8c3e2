#pragma once

#include "ops/compositions/composer.h"

namespace infini::ops::compose {

// Rotates in place the leading pairs of each head of `heads [..., H, Dh]`, by `cos` and `sin`:
// f32 `[..., 1, pairs]`.
inline void Rotate(Composer& c, const Tensor& heads, const Tensor& cos, const Tensor& sin,
                   bool interleaved) {
  const Composer::Scope scope(c);
  const Index pairs = Extent(cos, -1);
  const Tensor rotated = Narrow(heads, -1, 0, 2 * pairs);
  const auto part = [&](Index which) {
    return interleaved ? Select(rt::SplitAxis(rotated, -1, pairs, 2), -1, which)
                       : Narrow(rotated, -1, which * pairs, pairs);
  };
  const Tensor x = c.Float(part(0));
  const Tensor y = c.Float(part(1));
  const Tensor new_x = c.Sub(c.Mul(x, cos), c.Mul(y, sin));
  const Tensor new_y = c.Add(c.Mul(y, cos), c.Mul(x, sin));
  c.Store(new_x, part(0));
  c.Store(new_y, part(1));
}

}  // namespace infini::ops::compose
