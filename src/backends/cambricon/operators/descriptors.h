// Our arguments as CNNL's, and its statuses as our errors.
#pragma once

#include <cnnl.h>

#include <cstdint>
#include <string_view>

#include "ops/vendor/staging.h"

#define INFINI_CNNL(function, ...) ::infini::cambricon::CheckCnnl(function(__VA_ARGS__), #function)

// An `Owned` made by `cnnlCreate<kind>`.
#define INFINI_CNNL_OBJECT(kind) \
  ::infini::cambricon::Owned(cnnlCreate##kind, cnnlDestroy##kind, "cnnlCreate" #kind)

namespace infini::cambricon {

using ops::DataType;
using ops::Scalar;
using ops::Tensor;
using ops::vendor::Index;
using ops::vendor::Integers;

// Throws "<call> failed with <CNNL's text>".
void CheckCnnl(cnnlStatus_t status, std::string_view call);

// Whether CNNL computes with it. The others can only be moved.
bool IsNative(DataType dtype);
cnnlDataType_t TypeOf(DataType dtype);
// The same bits, as a native dtype.
Tensor AsNative(const Tensor& tensor);

// For a parameter that points at a host value of `dtype`, which starts at the result's address.
std::uint64_t Encoded(DataType dtype, Scalar value);
// For a parameter of type `int`. Refuses a size that does not fit.
int AsInt(Index size);

// A descriptor of any kind. CNNL reads it during a call, so it need not outlive queued work.
template <typename T>
class Owned {
 public:
  Owned(cnnlStatus_t (*create)(T*), cnnlStatus_t (*destroy)(T), std::string_view creator)
      : destroy_(destroy) {
    CheckCnnl(create(&object_), creator);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { destroy_(object_); }

  T get() const { return object_; }

 private:
  T object_ = nullptr;
  cnnlStatus_t (*destroy_)(T);
};

// A tensor that is native and not empty, with at most 8 axes and no negative stride.
class Described {
 public:
  explicit Described(const Tensor& tensor);

  cnnlTensorDescriptor_t get() const { return descriptor_.get(); }

 private:
  Owned<cnnlTensorDescriptor_t> descriptor_ = INFINI_CNNL_OBJECT(TensorDescriptor);
};

}  // namespace infini::cambricon
