// What a stream adapter is written with. Each is a library of its own, so that a vendor's headers
// and libraries concern nothing else.
#pragma once

#include <c10/core/StreamGuard.h>

#include "backends/torch/work.h"
#include "ops/kernel.h"

namespace infini::aten {

inline c10::DeviceIndex DeviceIndexOf(const rt::Launch& launch) {
  return static_cast<c10::DeviceIndex>(launch.device().index());
}

// Restores PyTorch's current device, and that of its streams which was replaced, on errors too.
inline void RunOn(c10::Stream stream, const Work& work) {
  const c10::StreamGuard guard(stream);
  work();
}

// An adapter's entry point. `kRun` is `void (const Work&, rt::Launch&)`, and may do what its
// platform needs before and after the work. `kBorrow`, if given, takes a `Borrowing` instead.
template <auto kRun, auto... kBorrow>
void OfferAdapter(rt::Backend& backend) {
  backend.kernels = {ops::MakeKernel<kRun>(), ops::MakeKernel<kBorrow>()...};
}

}  // namespace infini::aten
