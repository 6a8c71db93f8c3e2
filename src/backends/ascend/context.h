// Which device a thread is on. ACL is asked every time, since torch_npu changes it too.
#pragma once

#include "runtime/vendor/runtime.h"

namespace infini::ascend {

using rt::vendor::kNoDevice;

// ACL is never finalized and no device is reset: others in the process may still be using them.
void InitializeAcl();

int CountDevices();

// `kNoDevice` on a new thread.
int ThreadDevice();

// Returns to the context that this thread last had there, else takes the default one. ACL cannot
// take a thread off its device, so `kNoDevice` changes nothing.
void SwitchTo(int device);

}  // namespace infini::ascend
