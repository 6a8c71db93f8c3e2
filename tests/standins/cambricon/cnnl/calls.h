// What CNNL's operators have in common: the handle, descriptors, and the checks of a call. Whatever
// torch_mlu never passes counts as refused.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <vector>

#include "cnnl.h"
#include "standin/handles.h"
#include "standin/loops.h"

namespace standin::cnnl {

void Require(bool holds, const char* expectation);
// Null is refused, and a destroyed handle is a fault.
void RequireLive(const Handle* handle, const char* name);
Type ToType(cnnlDataType_t dtype);
// Axes do not count from the end.
int64_t Axis(int dim, const Array& array);
// Distinct axes, in ascending order.
Shape Axes(const Shape& dims, const Array& array);
Value HostValue(const void* value, const char* name, Type type);
// Halves are computed in f32, and so are their factors.
inline Type ComputeType(Type type) { return IsFloat(type) ? Type::kF32 : type; }

// The body of a function. As CNNL does, it writes the reason for a failure to standard error.
cnnlStatus_t Status(const char* function, const std::function<void()>& body);

// A descriptor whose settings are all integers.
class Attributes : public Handle {
 public:
  Attributes() : Handle("operator descriptors") {}

  void Set(int attribute, const void* value, size_t size, Type type);
  std::optional<int64_t> Get(int attribute) const;

 private:
  std::map<int, int64_t> values_;
};

// The array that a descriptor has been set to, without its data.
const Array& Described(cnnlTensorDescriptor_t desc, const char* name);

// It varies with the tensors, so that a workspace kept from another call is too small.
size_t WorkspaceFor(std::initializer_list<cnnlTensorDescriptor_t> tensors);
void RequireUsable(cnnlHandle_t handle);
// The body of a function that reports a workspace's size.
cnnlStatus_t Measure(const char* function, cnnlHandle_t handle, size_t* size,
                     const std::function<size_t()>& measure);

struct Tensor {
  cnnlTensorDescriptor_t desc;
  const void* data;
  const char* name;
};

#define TENSOR(name) (::standin::cnnl::Tensor{name##_desc, name, #name})

// The data of the arrays that it returns is a device address.
class Operands {
 public:
  Array Strided(const Tensor& tensor, Types types) const;
  Array Input(const Tensor& tensor, Types types);
  // It may be an input as well, but not overlap one otherwise.
  Array Output(const Tensor& tensor, Types types, const Shape& shape);
  Array OutputLike(const Tensor& tensor, const Array& model);
  Array SeparateOutput(const Tensor& tensor, Types types, const Shape& shape);
  void Workspace(void* workspace, size_t size, size_t needed);

 private:
  friend cnnlStatus_t Launch(const char*, cnnlHandle_t, const std::function<Work(Operands&)>&);

  std::vector<Array> arrays_;
  void* workspace_ = nullptr;
  size_t workspace_size_ = 0;
};

// Runs `check`, and puts the work that it returns on the handle's queue.
cnnlStatus_t Launch(const char* function, cnnlHandle_t handle,
                    const std::function<Work(Operands&)>& check);

template <typename Descriptor>
cnnlStatus_t Create(const char* function, Descriptor** desc) {
  return Status(function, [&] {
    Require(desc != nullptr, "the result is null");
    *desc = new Descriptor;
  });
}

template <typename Descriptor>
cnnlStatus_t Destroy(const char* function, Descriptor* desc) {
  return Status(function, [&] {
    RequireLive(desc, "the object");
    delete desc;
  });
}

#define CREATE_AND_DESTROY(Name)                                                         \
  cnnlStatus_t cnnlCreate##Name(cnnl##Name##_t* desc) { return Create(__func__, desc); } \
  cnnlStatus_t cnnlDestroy##Name(cnnl##Name##_t desc) { return Destroy(__func__, desc); }

}  // namespace standin::cnnl
