// Our arguments as aclnn's.
#pragma once

#include <aclnn/acl_meta.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "ops/vendor/staging.h"

namespace infini::ascend {

using ops::DataType;
using ops::Scalar;
using ops::Tensor;
using ops::vendor::Index;
using ops::vendor::Integers;

// A tensor that the call writes.
struct Out {
  Tensor tensor;
};

// An `aclTensorList` of one.
struct ListOf {
  Tensor tensor;
};

// A scalar that aclnn will convert to `dtype`, which it refuses for one of a wider kind.
struct ScalarFor {
  DataType dtype;
  Scalar value;
};

// Whether aclnn can describe it: it has no negative stride, and at most 8 axes.
bool IsDescribable(const Tensor& tensor);

// Owns the descriptors of one call. Tensors must be describable, and not empty.
class Descriptors {
 public:
  aclTensor* Of(const Tensor& tensor);
  aclTensor* Of(const Out& out) { return Of(out.tensor); }
  aclTensor* Of(const std::optional<Tensor>& tensor) { return tensor ? Of(*tensor) : nullptr; }
  aclTensorList* Of(const ListOf& list);
  aclScalar* Of(const ScalarFor& scalar);
  aclIntArray* Of(const Integers& values);
  aclIntArray* Of(const std::optional<Integers>& values) { return values ? Of(*values) : nullptr; }

  template <typename T>
    requires std::is_scalar_v<T>
  static T Of(T value) {
    return value;
  }

 private:
  using Owner = std::unique_ptr<void, void (*)(void*)>;

  template <auto kDestroy, typename T>
  T* Own(T* descriptor, const char* creator);

  std::vector<Owner> owned_;
};

}  // namespace infini::ascend
