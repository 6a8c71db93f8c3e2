// How the library without PyTorch reaches the kernels of the one that links it.
#pragma once

#include <string_view>

#include "ops/kernel.h"
#include "runtime/aten_backend.h"

namespace infini::aten {

// Loads PyTorch on first use, and throws if that fails.
const rt::Kernel& LinkedKernel(std::string_view name);

template <typename Args>
void RunLinked(const Args& args, rt::Launch& launch) {
  static const rt::Kernel& kernel = LinkedKernel(Args::kName);
  kernel.run(&args, launch);
}

// An operator's kernel in the ATen slot. Listing, choosing and declining it need no PyTorch.
template <typename Args, auto kDeclines = nullptr>
rt::Kernel Deferred() {
  return ops::MakeKernel<RunLinked<Args>, kDeclines>(rt::kAtenSlot);
}

}  // namespace infini::aten
