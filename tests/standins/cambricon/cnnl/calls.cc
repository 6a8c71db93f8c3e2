#include "calls.h"

#include <algorithm>
#include <cstdio>
#include <thread>
#include <utility>

#include "standin_cnrt.h"

using namespace standin;
using namespace standin::cnnl;

struct cnnlContext : Handle {
  cnnlContext() : Handle("handles") {}

  int device = cnrt::CurrentDevice();
  cnrtQueue_t queue = nullptr;
  // The thread that set the queue. Another would race with it, or use a queue that is not its own.
  std::thread::id user;
};

struct cnnlTensorStruct : Handle {
  cnnlTensorStruct() : Handle("tensors") {}

  std::optional<Array> array;
};

namespace standin::cnnl {

void Require(bool holds, const char* expectation) {
  if (!holds) throw Refusal(CNNL_STATUS_BAD_PARAM, expectation);
}

void RequireLive(const Handle* handle, const char* name) {
  if (handle == nullptr) Refuse(name, "is null");
  SerialOf(handle, name);
}

Type ToType(cnnlDataType_t dtype) {
  constexpr std::pair<cnnlDataType_t, Type> kTypes[] = {
      {CNNL_DTYPE_HALF, Type::kF16},     {CNNL_DTYPE_FLOAT, Type::kF32},
      {CNNL_DTYPE_INT8, Type::kI8},      {CNNL_DTYPE_INT16, Type::kI16},
      {CNNL_DTYPE_INT32, Type::kI32},    {CNNL_DTYPE_UINT8, Type::kU8},
      {CNNL_DTYPE_BOOL, Type::kBool},    {CNNL_DTYPE_INT64, Type::kI64},
      {CNNL_DTYPE_BFLOAT16, Type::kBF16}};
  for (const auto& [known, type] : kTypes) {
    if (known == dtype) return type;
  }
  Refuse("the data type", "is not supported");
}

int64_t Axis(int dim, const Array& array) {
  Require(dim >= 0 && dim < array.rank(), "dim is out of range");
  return dim;
}

Shape Axes(const Shape& dims, const Array& array) {
  Shape axes;
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (std::ranges::find(dims, axis) != dims.end()) axes.push_back(axis);
  }
  Require(!axes.empty() && axes.size() == dims.size(), "the axes must be distinct and in range");
  return axes;
}

Value HostValue(const void* value, const char* name, Type type) {
  if (value == nullptr) Refuse(name, "is null");
  const std::optional<Allocation> allocation = Find(value);
  if (allocation && allocation->space == Space::kDevice) Refuse(name, "must be in host memory");
  return ValueAt(value, type);
}

cnnlStatus_t Status(const char* function, const std::function<void()>& body) {
  const int code = CheckedCall(function, CNNL_STATUS_BAD_PARAM, body);
  if (code != 0) std::fprintf(stderr, "[CNNL] [%s] %s\n", function, TakeLastMessage().c_str());
  return code > CNNL_STATUS_NUMERICAL_OVERFLOW ? CNNL_STATUS_EXECUTION_FAILED
                                               : static_cast<cnnlStatus_t>(code);
}

void Attributes::Set(int attribute, const void* value, size_t size, Type type) {
  Require(std::cmp_equal(size, SizeOf(type)), "the attribute has another size");
  values_[attribute] = HostValue(value, "the attribute", type).whole;
}

std::optional<int64_t> Attributes::Get(int attribute) const {
  const auto found = values_.find(attribute);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

const Array& Described(cnnlTensorDescriptor_t desc, const char* name) {
  RequireLive(desc, name);
  if (!desc->array) Refuse(name, "has not been set");
  if (desc->array->count() == 0) Refuse(name, "is empty");
  return *desc->array;
}

size_t WorkspaceFor(std::initializer_list<cnnlTensorDescriptor_t> tensors) {
  size_t size = 256;
  for (cnnlTensorDescriptor_t desc : tensors) {
    size += std::min<int64_t>(Described(desc, "a tensor").count(), 1 << 16);
  }
  return size;
}

void RequireUsable(cnnlHandle_t handle) {
  RequireLive(handle, "the handle");
  Expect(handle->device == cnrt::CurrentDevice(), "the handle is another device's");
}

cnnlStatus_t Measure(const char* function, cnnlHandle_t handle, size_t* size,
                     const std::function<size_t()>& measure) {
  return Status(function, [&] {
    RequireUsable(handle);
    Require(size != nullptr, "size is null");
    *size = measure();
  });
}

Array Operands::Strided(const Tensor& tensor, Types types) const {
  Array array = Described(tensor.desc, tensor.name);
  RequireType(array, tensor.name, types);
  if (array.type == Type::kBF16 && !cnrt::HasBFloat16()) {
    throw Refusal(CNNL_STATUS_NOT_SUPPORTED, "this model has no bfloat16");
  }
  if (tensor.data == nullptr) Refuse(tensor.name, "has no data");
  if (reinterpret_cast<uintptr_t>(tensor.data) % SizeOf(array.type) != 0) {
    Refuse(tensor.name, "must be aligned to its elements");
  }
  Access(tensor.data, ByteSpan(array), cnrt::CurrentDevice());
  array.data = static_cast<std::byte*>(const_cast<void*>(tensor.data));
  return array;
}

Array Operands::Input(const Tensor& tensor, Types types) {
  const Array array = Strided(tensor, types);
  RequireContiguous(array, tensor.name);
  return arrays_.emplace_back(array);
}

Array Operands::Output(const Tensor& tensor, Types types, const Shape& shape) {
  Array array = Input(tensor, types);
  RequireShape(array, tensor.name, shape);
  for (const Array& other : arrays_) RequireApartOrInPlace(array, other);
  return array;
}

Array Operands::OutputLike(const Tensor& tensor, const Array& model) {
  return Output(tensor, Only(model.type), model.shape);
}

Array Operands::SeparateOutput(const Tensor& tensor, Types types, const Shape& shape) {
  Array array = Output(tensor, types, shape);
  for (size_t i = 0; i + 1 < arrays_.size(); ++i) RequireApart(array, arrays_[i]);
  return array;
}

void Operands::Workspace(void* workspace, size_t size, size_t needed) {
  Require(size >= needed, "the workspace is too small");
  Require(size == 0 || workspace != nullptr, "the workspace is null");
  workspace_ = workspace;
  workspace_size_ = size;
}

cnnlStatus_t Launch(const char* function, cnnlHandle_t handle,
                    const std::function<Work(Operands&)>& check) {
  return Status(function, [&] {
    RequireUsable(handle);
    Expect(handle->user == std::this_thread::get_id(),
           "this thread has not set the handle's queue");
    Operands call;
    Work work = check(call);
    cnrt::Submit(handle->queue, WithWorkspace(function, call.workspace_, call.workspace_size_,
                                              handle->device, std::move(work)));
  });
}

}  // namespace standin::cnnl

void cnnlGetLibVersion(int* major, int* minor, int* patch) {
  *major = 2;
  *minor = *patch = 0;
}

const char* cnnlGetErrorString(cnnlStatus_t status) {
  constexpr const char* kNames[] = {"CNNL_STATUS_SUCCESS",           "CNNL_STATUS_NOT_INITIALIZED",
                                    "CNNL_STATUS_ALLOC_FAILED",      "CNNL_STATUS_BAD_PARAM",
                                    "CNNL_STATUS_INTERNAL_ERROR",    "CNNL_STATUS_ARCH_MISMATCH",
                                    "CNNL_STATUS_EXECUTION_FAILED",  "CNNL_STATUS_NOT_SUPPORTED",
                                    "CNNL_STATUS_NUMERICAL_OVERFLOW"};
  return kNames[status < std::size(kNames) ? status : CNNL_STATUS_BAD_PARAM];
}

cnnlStatus_t cnnlCreate(cnnlHandle_t* handle) { return Create(__func__, handle); }
cnnlStatus_t cnnlDestroy(cnnlHandle_t handle) { return Destroy(__func__, handle); }

cnnlStatus_t cnnlSetQueue(cnnlHandle_t handle, cnrtQueue_t queue) {
  return Status(__func__, [&] {
    RequireUsable(handle);
    Expect(cnrt::DeviceOfQueue(queue) == handle->device, "the queue is another device's");
    handle->queue = queue;
    handle->user = std::this_thread::get_id();
  });
}

CREATE_AND_DESTROY(TensorDescriptor)

cnnlStatus_t cnnlSetTensorDescriptorEx_v2(cnnlTensorDescriptor_t desc, cnnlTensorLayout_t layout,
                                          cnnlDataType_t dtype, int rank, const int64_t* dims,
                                          const int64_t* strides) {
  return Status(__func__, [&] {
    RequireLive(desc, "the descriptor");
    Expect(!desc->array, "a descriptor that is set twice leaks memory");
    Require(layout == CNNL_LAYOUT_ARRAY, "the layout must be ARRAY");
    Require(rank >= 1 && rank <= CNNL_DIM_MAX, "the rank must be 1 to 8");
    Require(dims != nullptr && strides != nullptr, "dims or strides is null");
    for (int axis = 0; axis < rank; ++axis) {
      Require(dims[axis] >= 0 && strides[axis] >= 0, "lengths and strides cannot be negative");
    }
    desc->array = Array{ToType(dtype), Shape(dims, dims + rank), Shape(strides, strides + rank)};
  });
}
