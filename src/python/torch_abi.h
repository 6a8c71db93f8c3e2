// PyTorch's stable C ABI, found in the library that the process has loaded; nothing links it.
// It describes a tensor sooner than DLPack and `is_neg()` do, and keeps the GIL.
// torch/csrc/stable/c/shim.h, and the header that it includes, declare each function.
#pragma once

#include "infini/rt/tensor_view.h"
#include "python/errors.h"

namespace infini::python {

// Sets `view` for an ordinary dense CPU or CUDA tensor. False for any other, and before
// PyTorch 2.16.
bool TryReadByStableAbi(nb::handle tensor, rt::TensorView& view);

}  // namespace infini::python
