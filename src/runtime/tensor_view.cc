#include "infini/rt/tensor_view.h"

#include <algorithm>

#include "runtime/fail.h"

namespace infini::rt {

TensorView::TensorView(void* data, Shape shape, DataType dtype, Device device)
    : data_(data),
      shape_(std::move(shape)),
      strides_(shape_.size()),
      dtype_(dtype),
      device_(device) {
  Size stride = 1;
  for (Size axis = ndim(); axis-- > 0;) {
    strides_[axis] = static_cast<Stride>(stride);
    stride *= std::max<Size>(shape_[axis], 1);
  }
}

TensorView TensorView::operator[](Index index) const {
  const auto extent = static_cast<Index>(size(0));
  if (index < -extent || index >= extent) {
    FailValue("index must be in [", -extent, ", ", extent, "), but is ", index);
  }
  const Index offset = (index < 0 ? index + extent : index) * strides_[0];
  return {static_cast<char*>(data_) + offset * static_cast<Index>(element_size()),
          Shape(shape_.begin() + 1, shape_.end()), dtype_, device_,
          Strides(strides_.begin() + 1, strides_.end())};
}

TensorView TensorView::T() const {
  TensorView reversed = *this;
  std::reverse(reversed.shape_.begin(), reversed.shape_.end());
  std::reverse(reversed.strides_.begin(), reversed.strides_.end());
  return reversed;
}

bool TensorView::IsContiguous() const {
  Size expected = 1;
  for (Size axis = ndim(); axis-- > 0;) {
    if (shape_[axis] != 1 && static_cast<Size>(strides_[axis]) != expected) return numel() == 0;
    expected *= shape_[axis];
  }
  return true;
}

bool TensorView::HasBroadcastDim() const {
  for (Size axis = 0; axis < ndim(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] == 0) return true;
  }
  return false;
}

std::string TensorView::ToString() const {
  return Concat("Tensor(shape=", shape_, ", strides=", strides_, ", dtype=", dtype_,
                ", device=", device_, ")");
}

void TensorView::ThrowBadAxis(Index axis) const {
  FailValue("a tensor of shape ", shape_, " has no axis ", axis);
}

void TensorView::ThrowStrideCount() const {
  FailValue("strides must have an entry for each axis of shape ", shape_, ", but is ", strides_);
}

}  // namespace infini::rt
