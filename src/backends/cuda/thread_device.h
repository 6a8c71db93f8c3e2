#pragma once

namespace infini::gpu {

// The vendor's current device, so that it is PyTorch's too. It gives 0 for a thread that has none.
// This gives -1 instead wherever going back to device 0 would open it.
int ThreadDevice();

}  // namespace infini::gpu
