// Our own operators, written in ATen for any device. Each file has several, since PyTorch's headers
// are most of the cost of compiling one.
#pragma once

#include <vector>

#include "backends/torch/linked.h"
#include "ops/kernel.h"
#include "runtime/aten_backend.h"

namespace infini::ops::native {

std::vector<rt::Kernel> DenseForms();
std::vector<rt::Kernel> AttentionForms();
std::vector<rt::Kernel> SelectionForms();

template <typename Args>
Args ArgsOf(void (*body)(const Args&));

template <auto kBody>
void RunInAten(const decltype(ArgsOf(kBody))& args, rt::Launch& launch) {
  aten::Run(launch, [&] { kBody(args); });
}

// `kBody` is `void (const Args&)`, and gets what `MakeKernel` promises.
template <auto kBody>
rt::Kernel Form() {
  return MakeKernel<RunInAten<kBody>>(rt::kAtenSlot);
}

}  // namespace infini::ops::native
