#pragma once

#include <cstdint>

namespace standin {

// In f32, as matrix units accumulate. Separate sums let the compiler use vectors.
inline float Dot(const float* a, const float* b, int64_t length) {
  using Lanes = float __attribute__((vector_size(16), aligned(4), may_alias));
  const auto* x = reinterpret_cast<const Lanes*>(a);
  const auto* y = reinterpret_cast<const Lanes*>(b);
  Lanes s0 = {}, s1 = {}, s2 = {}, s3 = {};
  int64_t i = 0;
  for (; i + 16 <= length; i += 16, x += 4, y += 4) {
    s0 += x[0] * y[0];
    s1 += x[1] * y[1];
    s2 += x[2] * y[2];
    s3 += x[3] * y[3];
  }
  s0 = (s0 + s1) + (s2 + s3);
  float sum = (s0[0] + s0[1]) + (s0[2] + s0[3]);
  for (; i < length; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace standin
