#pragma once

#include <c10/core/TensorOptions.h>
#include <c10/util/ArrayRef.h>

#include <string_view>

namespace at {
class Tensor;
}  // namespace at

namespace infini::aten {

// Asks for a tensor over memory that PyTorch does not own. It is the argument struct of an
// adapter's second kernel, which only has one if `at::from_blob` does not suit its platform.
struct Borrowing {
  static constexpr std::string_view kName = "borrowing";

  void* data;
  c10::IntArrayRef sizes;
  c10::IntArrayRef strides;
  c10::TensorOptions options;
  at::Tensor* result;
};

}  // namespace infini::aten
