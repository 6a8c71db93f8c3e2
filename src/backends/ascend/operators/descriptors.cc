#include "backends/ascend/operators/descriptors.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "runtime/dtypes.h"
#include "runtime/fail.h"
#include "runtime/views.h"

namespace infini::ascend {
namespace {

// Of a tensor's base address; the rest of its address goes into an offset.
constexpr std::size_t kAlignment = 32;

// In the order of `DataType`.
constexpr std::array kAclTypes = {ACL_INT8,   ACL_INT16,  ACL_INT32,  ACL_INT64,   ACL_UINT8,
                                  ACL_UINT16, ACL_UINT32, ACL_UINT64, ACL_FLOAT16, ACL_BF16,
                                  ACL_FLOAT,  ACL_DOUBLE, ACL_BOOL};

}  // namespace

bool IsDescribable(const Tensor& tensor) {
  for (Index axis = 0; axis < rt::Rank(tensor); ++axis) {
    if (tensor.size(axis) > 1 && tensor.stride(axis) < 0) return false;
  }
  return tensor.ndim() <= ops::vendor::kLargestRank;
}

template <auto kDestroy, typename T>
T* Descriptors::Own(T* descriptor, const char* creator) {
  if (descriptor == nullptr) Fail(Error::Kind::kRuntime, creator, " made no descriptor");
  Owner owner(descriptor, [](void* owned) { kDestroy(static_cast<T*>(owned)); });
  owned_.push_back(std::move(owner));
  return descriptor;
}

aclTensor* Descriptors::Of(const Tensor& tensor) {
  const Tensor view = ops::vendor::Canonical(tensor);
  const Integers shape(view.shape().begin(), view.shape().end());
  const Integers strides(view.strides().begin(), view.strides().end());
  const std::size_t excess = reinterpret_cast<std::uintptr_t>(tensor.data()) % kAlignment;
  const auto offset = static_cast<Index>(excess / tensor.element_size());
  Index storage = offset + 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    storage += strides[axis] * (shape[axis] - 1);
  }
  return Own<aclDestroyTensor>(
      aclCreateTensor(shape.data(), shape.size(),
                      kAclTypes.at(static_cast<std::size_t>(tensor.dtype())), strides.data(),
                      offset, ACL_FORMAT_ND, &storage, 1,
                      static_cast<char*>(tensor.data()) - excess),
      "aclCreateTensor");
}

aclTensorList* Descriptors::Of(const ListOf& list) {
  const aclTensor* member = Of(list.tensor);
  aclTensorList* created = aclCreateTensorList(&member, 1);
  // A list destroys its tensors.
  if (created != nullptr) std::ignore = owned_.back().release();
  return Own<aclDestroyTensorList>(created, "aclCreateTensorList");
}

aclScalar* Descriptors::Of(const ScalarFor& scalar) {
  const auto create = [&](auto value, aclDataType type) {
    return Own<aclDestroyScalar>(aclCreateScalar(&value, type), "aclCreateScalar");
  };
  const Scalar& value = scalar.value;
  if (scalar.dtype == DataType::kBool) return create(value.real() != 0, ACL_BOOL);
  if (rt::IsInteger(scalar.dtype)) return create(value.integer(), ACL_INT64);
  return create(value.real(), ACL_DOUBLE);
}

aclIntArray* Descriptors::Of(const Integers& values) {
  return Own<aclDestroyIntArray>(aclCreateIntArray(values.data(), values.size()),
                                 "aclCreateIntArray");
}

}  // namespace infini::ascend
