// `Steps::Copy` and `Steps::Fill`, which bring every layout within aclnn's reach.

#include <aclnnop/aclnn_copy.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <aclnnop/aclnn_flip.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/ascend/operators/steps.h"
#include "runtime/dtypes.h"

namespace infini::ascend {
namespace {

Tensor Reversed(const Tensor& tensor, Index axis) {
  Tensor::Strides strides = tensor.strides();
  strides[axis] = -strides[axis];
  return {rt::Address(tensor, (Extent(tensor, axis) - 1) * tensor.stride(axis)), tensor.shape(),
          tensor.dtype(), tensor.device(), strides};
}

// The same pairs of elements on the fewest axes, ordered and directed as `out` lies in memory.
std::pair<Tensor, Tensor> Simplified(Tensor source, Tensor out) {
  Integers axes;
  for (Index axis = 0; axis < Rank(out); ++axis) {
    if (out.size(axis) == 1) continue;
    axes.push_back(axis);
    if (out.stride(axis) > 0) continue;
    source = Reversed(source, axis);
    out = Reversed(out, axis);
  }
  std::ranges::sort(axes, std::greater(), [&](Index axis) { return out.stride(axis); });
  Integers shape;
  Integers from;
  Integers to;
  for (const Index axis : axes) {
    const Index extent = Extent(out, axis);
    if (!shape.empty() && from.back() == extent * source.stride(axis) &&
        to.back() == extent * out.stride(axis)) {
      shape.back() *= extent;
      from.back() = source.stride(axis);
      to.back() = out.stride(axis);
    } else {
      shape.push_back(extent);
      from.push_back(source.stride(axis));
      to.push_back(out.stride(axis));
    }
  }
  return {{source.data(), shape, source.dtype(), source.device(), from},
          {out.data(), shape, out.dtype(), out.device(), to}};
}

// A real number truncated, and then any number wrapped into the range of `dtype`.
Scalar AsValueOf(DataType dtype, Scalar value) {
  if (!rt::IsInteger(dtype)) return value;
  auto bits = static_cast<std::uint64_t>(value.integer());
  if (!value.is_integer()) {
    const double real = value.real();
    bits = real < 0 ? static_cast<std::uint64_t>(static_cast<Index>(real))
                    : static_cast<std::uint64_t>(real);
  }
  return rt::VisitDataType(dtype, [&]<typename T>(T) -> Scalar {
    if constexpr (std::is_integral_v<T>) return static_cast<T>(bits);
    return value;
  });
}

}  // namespace

void Steps::Copy(const Tensor& source, const Tensor& out) {
  if (out.numel() == 0) return;
  auto [from, to] = Simplified(rt::Expand(source, out.shape()), out);
  if (from.data() == to.data() && from.dtype() == to.dtype() && from.strides() == to.strides()) {
    return;
  }
  if (to.ndim() > kLargestRank) {
    const Index shortest = std::ranges::min_element(to.shape()) - to.shape().begin();
    for (Index i = 0; i < Extent(to, shortest); ++i) {
      Copy(rt::Select(from, shortest, i), rt::Select(to, shortest, i));
    }
    return;
  }
  Integers backwards;
  for (Index axis = 0; axis < Rank(from); ++axis) {
    if (from.stride(axis) == 0) from = Narrow(from, axis, 0, 1);
    if (from.stride(axis) >= 0) continue;
    backwards.push_back(axis);
    from = Reversed(from, axis);
  }
  if (!backwards.empty()) {
    const Tensor flipped = Temp(from.shape(), from.dtype());
    Run(ACLNN(Flip), AsSigned(from), backwards, Out{AsSigned(flipped)});
    from = flipped;
  }
  Run(ACLNN(InplaceCopy), Out{to}, from);
}

void Steps::Fill(Scalar value, const Tensor& out) {
  const Tensor target = AsSigned(Simplified(out, out).second);
  if (!IsDescribable(target)) return Copy(Constant(value, out.dtype()), out);
  const DataType dtype = target.dtype();
  Run(ACLNN(InplaceFillScalar), Out{target}, ScalarFor{dtype, AsValueOf(dtype, value)});
}

}  // namespace infini::ascend
