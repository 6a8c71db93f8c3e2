#pragma once

#include "runtime/backend.h"

namespace infini::gpu {

// How a file of kernels joins the backend, with no list to keep:
//   const Registration kRegistration(AddNormKernels);
class Registration {
 public:
  explicit Registration(void (*add)(rt::Backend&)) noexcept : add_(add), next_(first_) {
    first_ = this;
  }

  static void AddAll(rt::Backend& backend) {
    for (const Registration* each = first_; each != nullptr; each = each->next_) {
      each->add_(backend);
    }
  }

 private:
  static const Registration* first_;
  void (*add_)(rt::Backend&);
  const Registration* next_;
};

}  // namespace infini::gpu
