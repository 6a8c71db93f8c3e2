#pragma once

#include <vector>

#include "ops/kernel.h"

namespace infini::cpu {

std::vector<rt::Kernel>& RegisteredKernels();

// One of these at namespace scope offers `kRun` as the native kernel.
template <auto kRun, auto kDeclines = nullptr>
struct Registration {
  Registration() noexcept { RegisteredKernels().push_back(ops::MakeKernel<kRun, kDeclines>()); }
};

}  // namespace infini::cpu
