// Which device a thread is on. ACL is asked every time, since torch_npu changes it too.
#pragma once

namespace infini::ascend {

inline constexpr int kNoDevice = -1;

// ACL is never finalized and no device is reset: others in the process may still be using them.
void InitializeAcl();

int CountDevices();

// `kNoDevice` on a new thread.
int ThreadDevice();

// Returns to the context that this thread last had there, else takes the default one. ACL cannot
// take a thread off its device, so `kNoDevice` changes nothing.
void SwitchTo(int device);

// The thread's device; a thread that has none is put on device 0.
int BindThread();

// Puts the thread on a device for a scope; on any device, given `kNoDevice`.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  int previous_;
};

}  // namespace infini::ascend
