// Turns the runtime's result codes into `infini::Error`. Device files include this too.
#pragma once

#include <string_view>

#include "backends/cuda/vendor.h"

namespace infini::gpu {

// Throws "<call> failed with <the code's name>: <the vendor's text>". The runtime forgets the
// error, so that the next launch, ours or PyTorch's, is not blamed for it.
[[noreturn]] void FailCall(Status status, std::string_view call);

inline void Check(Status status, std::string_view call) {
  if (status != GPU_API(Success)) FailCall(status, call);
}

// For a call whose failure is an answer. The runtime forgets that too.
bool Succeeded(Status status);

}  // namespace infini::gpu

#define INFINI_GPU_QUOTE_EXPANDED(name) #name
#define INFINI_GPU_QUOTE(name) INFINI_GPU_QUOTE_EXPANDED(name)

// `INFINI_GPU(Malloc, &memory, size)` calls `cudaMalloc` or its kin, and checks the result.
#define INFINI_GPU(function, ...) \
  ::infini::gpu::Check(GPU_API(function)(__VA_ARGS__), INFINI_GPU_QUOTE(GPU_API(function)))
