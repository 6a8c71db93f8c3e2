// What kernels in the library that links PyTorch are written with.
#pragma once

#include <ATen/core/Tensor.h>

#include "backends/torch/work.h"
#include "infini/rt/tensor_view.h"
#include "runtime/launch.h"

namespace infini::aten {

// Runs `work` on the launch's device and stream, out of reach of autograd, autocast and Python's
// dispatch modes. ATen's exceptions leave it as `Error`. All that follows is for use inside it.
void Run(rt::Launch& launch, const Work& work);

at::ScalarType ToAten(rt::DataType dtype);
at::Device ToAten(const rt::Device& device);

// Shares the memory, unless a stride is negative: ATen has none, so that gives a copy. A kernel
// that writes to the result therefore ends with `Store`.
at::Tensor ToAten(const rt::TensorView& tensor);

// Makes `out` hold `value`, converted and broadcast. Free if `value` is a shared `ToAten(out)`.
void Store(const rt::TensorView& out, const at::Tensor& value);

}  // namespace infini::aten
