// What the forms have in common.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "backends/torch/linked.h"
#include "infini/ops/types.h"
#include "runtime/dtypes.h"
#include "runtime/views.h"

namespace infini::ops::native {

using Index = std::int64_t;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// It may share the caller's memory, so it is not to be changed.
inline at::Tensor Read(const Tensor& x) { return aten::ToAten(x); }

// Converts, with the only rounding to 16 bits, and broadcasts.
inline void Write(const at::Tensor& value, const Tensor& out) { aten::Store(out, value); }

// In f32, unless it is f64. It may be `x` itself.
inline at::Tensor Wide(const at::Tensor& x) {
  return x.scalar_type() == at::kDouble ? x : x.to(at::kFloat);
}
inline at::Tensor Wide(const Tensor& x) { return Wide(Read(x)); }

// ATen does little with unsigned integers past 8 bits. The signed ones move, add and multiply
// alike.
inline at::Tensor Signed(const at::Tensor& x) {
  if (!c10::isBarebonesUnsignedType(x.scalar_type())) return x;
  return x.view(x.element_size() == 2 ? at::kShort : x.element_size() == 4 ? at::kInt : at::kLong);
}

// Lets `change` work on `out` in place.
template <typename Change>
void Update(const Tensor& out, const Change& change) {
  at::Tensor target = Read(out);
  change(target);
  Write(target, out);
}

// The same, on its `Signed` view.
template <typename Change>
void UpdateBits(const Tensor& out, const Change& change) {
  Update(out, [&](const at::Tensor& target) {
    at::Tensor bits = Signed(target);
    change(bits);
  });
}

inline at::DimVector SizesOf(const Tensor& x) { return {x.shape().begin(), x.shape().end()}; }

// As int64. On a device nothing has checked them, and ATen would end the context over a bad one.
inline at::Tensor IndicesBelow(Index limit, const Tensor& indices) {
  return Read(indices).to(at::kLong).clamp(0, limit - 1);
}

// int64 from `begin` to before `end`, on the device of `beside`.
inline at::Tensor Iota(const at::Tensor& beside, Index begin, Index end) {
  return at::arange(begin, end, beside.options().dtype(at::kLong));
}

// For `scores [..., queries, keys]`: how far each key lies after each query, the first of which is
// at `position`.
inline at::Tensor KeysAhead(const at::Tensor& scores, Index position) {
  return Iota(scores, 0, scores.size(-1)) -
         Iota(scores, position, position + scores.size(-2)).unsqueeze(1);
}

// How many rows of a temporary to work on at once.
inline Index RowsPerChunk(Index row_elements) {
  constexpr Index kChunkElements = Index{1} << 22;
  return std::max<Index>(kChunkElements / std::max<Index>(row_elements, 1), 1);
}

}  // namespace infini::ops::native
