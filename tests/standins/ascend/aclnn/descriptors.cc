// libnnopbase: descriptors and the lifetime of executors.
#include "descriptors.h"

#include <algorithm>

#include "standin_acl.h"

namespace standin::aclnn {
namespace {

using acl::Require;

template <typename Make>
auto Create(const char* function, const Make& make) {
  decltype(make()) handle = nullptr;
  Call(function, [&] { handle = make(); });
  return handle;
}

template <typename Descriptor>
void Destroy(const Descriptor* descriptor) {
  if (descriptor == nullptr) return;
  RequireLive(descriptor, "the descriptor");
  delete descriptor;
}

Shape NonNegative(const int64_t* values, uint64_t count) {
  Require(values != nullptr || count == 0, kNullArgument, "an array of lengths is null");
  Shape shape(values, values + count);
  Require(std::ranges::all_of(shape, [](int64_t value) { return value >= 0; }), kInvalidArgument,
          "lengths and strides cannot be negative");
  return shape;
}

}  // namespace

uint64_t RequireLive(const Handle* handle, const char* name) {
  if (handle == nullptr) throw Refusal(kNullArgument, std::string(name) + " is null");
  return SerialOf(handle, name);
}

Type ToType(aclDataType dtype) {
  // In the order of Type.
  constexpr aclDataType kTypes[] = {ACL_BOOL,  ACL_INT8,   ACL_UINT8, ACL_INT16,  ACL_UINT16,
                                    ACL_INT32, ACL_UINT32, ACL_INT64, ACL_UINT64, ACL_FLOAT16,
                                    ACL_BF16,  ACL_FLOAT,  ACL_DOUBLE};
  const auto* found = std::ranges::find(kTypes, dtype);
  Require(found != std::end(kTypes), kInvalidArgument, "the data type is not supported");
  return static_cast<Type>(found - kTypes);
}

}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

aclTensor* aclCreateTensor(const int64_t* view_dims, uint64_t view_rank, aclDataType dtype,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_dims, uint64_t storage_rank, void* data) {
  return Create(__func__, [&] {
    Require(format == ACL_FORMAT_ND, kInvalidArgument, "the format must be ND");
    Array array = Array::Dense(ToType(dtype), NonNegative(view_dims, view_rank), data);
    if (strides != nullptr) array.strides = NonNegative(strides, view_rank);
    const int64_t stored = Product(NonNegative(storage_dims, storage_rank));
    Require(offset >= 0 && offset + array.span() <= stored, kInvalidArgument,
            "the view does not lie within its storage");
    array.data += offset * SizeOf(array.type);
    return new aclTensor{{"tensors"}, array, data, stored * SizeOf(array.type)};
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dtype) {
  return Create(__func__, [&] {
    Require(value != nullptr, kNullArgument, "value is null");
    return new aclScalar{{"scalars"}, ValueAt(value, ToType(dtype))};
  });
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t size) {
  return Create(__func__,
                [&] { return new aclIntArray{{"integer arrays"}, Shape(values, values + size)}; });
}

aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t size) {
  return Create(__func__,
                [&] { return new aclTensorList{{"tensor lists"}, {tensors, tensors + size}}; });
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return Call(__func__, [&] { Destroy(tensor); });
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return Call(__func__, [&] { Destroy(scalar); });
}

aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return Call(__func__, [&] { Destroy(array); });
}

aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  return Call(__func__, [&] {
    if (list == nullptr) return;
    RequireLive(list, "the list");
    for (const aclTensor* tensor : list->tensors) Destroy(tensor);
    Destroy(list);
  });
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return Call(__func__, [&] {
    RequireLive(executor, "executor");
    executor->repeatable = true;
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return Call(__func__, [&] {
    RequireLive(executor, "executor");
    Require(executor->repeatable, kInvalidArgument, "only a repeatable executor can be destroyed");
    Destroy(executor);
  });
}
