#include "runtime/views.h"

#include <utility>

namespace infini::rt {
namespace {

using Shape = TensorView::Shape;
using Strides = TensorView::Strides;

std::int64_t Wrap(std::int64_t axis, std::int64_t rank) { return axis < 0 ? axis + rank : axis; }

TensorView Restride(const TensorView& tensor, const Shape& shape, const Strides& strides,
                    std::int64_t offset = 0) {
  // An empty tensor may have no memory to point into.
  void* data = tensor.numel() == 0 ? tensor.data() : Address(tensor, offset);
  return {data, shape, tensor.dtype(), tensor.device(), strides};
}

}  // namespace

TensorView Narrow(const TensorView& tensor, std::int64_t axis, std::int64_t start,
                  std::int64_t length) {
  Shape shape = tensor.shape();
  shape[Wrap(axis, Rank(tensor))] = length;
  return Restride(tensor, shape, tensor.strides(), start * tensor.stride(axis));
}

TensorView Select(const TensorView& tensor, std::int64_t axis, std::int64_t index) {
  axis = Wrap(axis, Rank(tensor));
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  shape.erase(shape.begin() + axis);
  strides.erase(strides.begin() + axis);
  return Restride(tensor, shape, strides, index * tensor.stride(axis));
}

TensorView Transpose(const TensorView& tensor, std::int64_t a, std::int64_t b) {
  a = Wrap(a, Rank(tensor));
  b = Wrap(b, Rank(tensor));
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  return Restride(tensor, shape, strides);
}

TensorView MoveToLast(const TensorView& tensor, std::int64_t axis) {
  if (tensor.ndim() == 0) return Unsqueeze(tensor, 0);
  axis = Wrap(axis, Rank(tensor));
  return Select(Transpose(Unsqueeze(tensor, -1), axis, -1), axis, 0);
}

TensorView Unsqueeze(const TensorView& tensor, std::int64_t axis) {
  axis = Wrap(axis, Rank(tensor) + 1);
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  shape.insert(shape.begin() + axis, 1);
  strides.insert(strides.begin() + axis, 1);
  return Restride(tensor, shape, strides);
}

TensorView SplitAxis(const TensorView& tensor, std::int64_t axis, std::int64_t outer,
                     std::int64_t inner) {
  axis = Wrap(axis, Rank(tensor));
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  strides.insert(strides.begin() + axis, inner * tensor.stride(axis));
  return Restride(tensor, shape, strides);
}

TensorView Expand(const TensorView& tensor, const Shape& shape) {
  Strides strides(shape.size());
  const std::size_t added = shape.size() - tensor.ndim();
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis) {
    if (tensor.shape()[axis] != 1) strides[added + axis] = tensor.strides()[axis];
  }
  return Restride(tensor, shape, strides);
}

std::optional<TensorView> AsMatrix(const TensorView& tensor) {
  std::int64_t rows = 1;
  std::int64_t row_stride = 0;
  for (std::int64_t axis = Rank(tensor) - 2; axis >= 0; --axis) {
    if (Extent(tensor, axis) == 1) continue;
    if (rows == 1) row_stride = tensor.stride(axis);
    if (tensor.stride(axis) != rows * row_stride && tensor.numel() != 0) return std::nullopt;
    rows *= Extent(tensor, axis);
  }
  return Restride(tensor, {static_cast<std::size_t>(rows), tensor.size(-1)},
                  {row_stride, tensor.stride(-1)});
}

std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const std::size_t added = result.size() - shorter.size();
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::size_t& extent = result[added + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) return std::nullopt;
  }
  return result;
}

}  // namespace infini::rt
