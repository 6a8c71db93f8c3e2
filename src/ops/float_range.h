// Powers of two that keep the steps of a norm or a softmax within f32. Device files include this
// too.
#pragma once

#include <algorithm>
#include <limits>

namespace infini::ops {

// A row whose squares sum to this or more is multiplied by `kShrink` before it is normalised.
inline constexpr float kHugeSquares = 0x1p120F;
inline constexpr float kShrink = 0x1p-80F;

// The nearest normal f32, except that 0 stays 0. `size` is not negative.
constexpr float NearestNormal(double size) {
  using Limits = std::numeric_limits<float>;
  return size == 0 ? 0 : static_cast<float>(std::clamp<double>(size, Limits::min(), Limits::max()));
}

// The `eps` of a shrunk row.
constexpr float ShrunkEps(double eps) { return NearestNormal(eps * kShrink * kShrink); }

// `softmax(x * scale)` is `softmax((y - max(y)) * after)` for `y = x * before`. A difference
// overflows only where its weight is 0 anyway, and no step multiplies 0 by a new infinity.
struct SoftmaxScale {
  float before;
  float after;
};

constexpr SoftmaxScale SplitSoftmaxScale(double scale) {
  const double size = scale < 0 ? -scale : scale;
  const float before = size < kShrink ? kShrink : 1;
  return {scale < 0 ? -before : before, NearestNormal(size / before)};
}

}  // namespace infini::ops
