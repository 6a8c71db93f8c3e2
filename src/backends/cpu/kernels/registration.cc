#include "backends/cpu/kernels/registration.h"

namespace infini::cpu {

std::vector<rt::Kernel>& RegisteredKernels() {
  static std::vector<rt::Kernel> kernels;
  return kernels;
}

namespace {

void Initialize(rt::Backend& backend) { backend.kernels = RegisteredKernels(); }

}  // namespace
}  // namespace infini::cpu

INFINI_BACKEND(infini::cpu::Initialize);
