#pragma once

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>

#include "infini/export.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/small_vector.h"

namespace infini::rt {

// A view of memory that someone else owns. Strides count elements.
class INFINI_EXPORT TensorView {
 public:
  using Size = std::size_t;
  using Stride = std::ptrdiff_t;
  using Index = std::ptrdiff_t;
  using Shape = detail::SmallVector<Size>;
  using Strides = detail::SmallVector<Stride>;

  TensorView() = default;

  // Row-major.
  TensorView(void* data, Shape shape, DataType dtype = DataType::kFloat32, Device device = {});

  TensorView(void* data, Shape shape, Device device)
      : TensorView(data, std::move(shape), DataType::kFloat32, device) {}

  // `shape` and `strides` are any containers of integers, or braced lists.
  template <typename ShapeLike = Shape, typename StridesLike = Strides>
  TensorView(void* data, const ShapeLike& shape, DataType dtype, Device device,
             const StridesLike& strides)
      : data_(data), shape_(shape), strides_(strides), dtype_(dtype), device_(device) {
    if (shape_.size() != strides_.size()) ThrowStrideCount();
  }

  // From any tensor type that has these five accessors.
  template <typename TensorLike,
            typename = std::void_t<decltype(std::declval<const TensorLike&>().data()),
                                   decltype(std::declval<const TensorLike&>().shape()),
                                   decltype(std::declval<const TensorLike&>().strides()),
                                   decltype(std::declval<const TensorLike&>().dtype()),
                                   decltype(std::declval<const TensorLike&>().device())>>
  TensorView(const TensorLike& tensor)
      : TensorView(const_cast<void*>(static_cast<const void*>(tensor.data())), tensor.shape(),
                   tensor.dtype(), tensor.device(), tensor.strides()) {}

  void* data() const { return data_; }
  DataType dtype() const { return dtype_; }
  const Device& device() const { return device_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  Size ndim() const { return shape_.size(); }
  Size element_size() const { return ElementSize(dtype_); }

  // A negative axis counts from the end.
  Size size(Index axis) const { return shape_[Axis(axis)]; }
  Stride stride(Index axis) const { return strides_[Axis(axis)]; }

  Size numel() const {
    Size count = 1;
    for (const Size extent : shape_) count *= extent;
    return count;
  }

  // One entry of the first axis; a negative index counts from the end.
  TensorView operator[](Index index) const;

  // With its axes reversed.
  TensorView T() const;

  bool IsContiguous() const;

  // Whether an axis longer than 1 has stride 0.
  bool HasBroadcastDim() const;

  std::string ToString() const;

 private:
  Size Axis(Index axis) const {
    const Size wrapped = static_cast<Size>(axis) + (axis < 0 ? ndim() : 0);
    if (wrapped >= ndim()) ThrowBadAxis(axis);
    return wrapped;
  }

  [[noreturn]] void ThrowBadAxis(Index axis) const;
  [[noreturn]] void ThrowStrideCount() const;

  void* data_ = nullptr;
  Shape shape_;
  Strides strides_;
  DataType dtype_ = DataType::kFloat32;
  Device device_;
};

}  // namespace infini::rt
