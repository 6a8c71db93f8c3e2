#pragma once

#include <ATen/core/Tensor.h>

namespace at_npu::native {

// NOLINTNEXTLINE(readability-identifier-naming): torch_npu's name.
C10_EXPORT at::Tensor from_blob(void* data, at::IntArrayRef sizes,
                                std::optional<c10::Device> device,
                                const at::TensorOptions& options);

}  // namespace at_npu::native
