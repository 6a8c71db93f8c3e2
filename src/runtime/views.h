// Views of a tensor's memory under another shape, and signed sizes for index arithmetic.
#pragma once

#include <cstdint>
#include <optional>

#include "infini/rt/tensor_view.h"

namespace infini::rt {

// Axes may be negative throughout.
inline std::int64_t Extent(const TensorView& tensor, std::int64_t axis) {
  return static_cast<std::int64_t>(tensor.size(axis));
}
inline std::int64_t Rank(const TensorView& tensor) {
  return static_cast<std::int64_t>(tensor.ndim());
}
inline std::int64_t Count(const TensorView& tensor) {
  return static_cast<std::int64_t>(tensor.numel());
}

inline char* Address(const TensorView& tensor, std::int64_t offset) {
  return static_cast<char*>(tensor.data()) +
         offset * static_cast<std::int64_t>(tensor.element_size());
}

// The offset, in elements, of entry `index` when the first `axes` axes are counted row-major.
inline std::int64_t OffsetOf(const TensorView& tensor, std::int64_t index, std::int64_t axes) {
  std::int64_t offset = 0;
  for (std::int64_t axis = axes - 1; axis > 0; --axis) {
    const auto extent = static_cast<std::int64_t>(tensor.shape()[axis]);
    offset += index % extent * tensor.strides()[axis];
    index /= extent;
  }
  return axes > 0 ? offset + index * tensor.strides()[0] : 0;
}

// An element of an int32 or int64 tensor in host memory, by its row-major position.
inline std::int64_t IndexAt(const TensorView& tensor, std::int64_t position) {
  const std::int64_t offset = OffsetOf(tensor, position, Rank(tensor));
  if (tensor.dtype() == DataType::kInt32) return static_cast<std::int32_t*>(tensor.data())[offset];
  return static_cast<std::int64_t*>(tensor.data())[offset];
}

INFINI_EXPORT TensorView Narrow(const TensorView& tensor, std::int64_t axis, std::int64_t start,
                                std::int64_t length);
// One entry of an axis, which is dropped.
INFINI_EXPORT TensorView Select(const TensorView& tensor, std::int64_t axis, std::int64_t index);
INFINI_EXPORT TensorView Transpose(const TensorView& tensor, std::int64_t a, std::int64_t b);
// With one axis moved to the end. A 0-d tensor counts as 1-d.
INFINI_EXPORT TensorView MoveToLast(const TensorView& tensor, std::int64_t axis);
// With a new axis of length 1, which is `axis` of the result.
INFINI_EXPORT TensorView Unsqueeze(const TensorView& tensor, std::int64_t axis);
// With one axis as two, of lengths `outer` and `inner`.
INFINI_EXPORT TensorView SplitAxis(const TensorView& tensor, std::int64_t axis, std::int64_t outer,
                                   std::int64_t inner);
// Broadcast to `shape`, which must be compatible.
INFINI_EXPORT TensorView Expand(const TensorView& tensor, const TensorView::Shape& shape);
// As a matrix whose rows are the last axis; empty unless those rows are evenly spaced.
INFINI_EXPORT std::optional<TensorView> AsMatrix(const TensorView& tensor);

// Empty where two shapes do not broadcast together.
INFINI_EXPORT std::optional<TensorView::Shape> BroadcastShapes(const TensorView::Shape& a,
                                                               const TensorView::Shape& b);

}  // namespace infini::rt
