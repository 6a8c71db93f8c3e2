// What the folders native/ and generated/ give to the backend's two libraries.
#pragma once

#include "runtime/backend.h"

namespace infini::aten {

// In the library without PyTorch: a `Deferred` kernel for each of ours that has the ATen slot.
void OfferNativeKernels(rt::Backend& backend);

// In the library with PyTorch: the kernels that `LinkedKernel` finds by name.
void AddNativeKernels(rt::Backend& backend);
void AddGeneratedKernels(rt::Backend& backend);

}  // namespace infini::aten
