// What a launch needs to know of its device. Device files include this too.
#pragma once

#include <string>

namespace infini::gpu {

struct DeviceFacts {
  std::string name;
  // The compute capability: 90 for sm_90.
  int architecture;
  int multiprocessors;
};

// 0 without a driver too.
int CountDevices();

// Why there are none, in the vendor's words.
const std::string& WhyNoDevices();

// Asks the runtime once for each device.
const DeviceFacts& FactsOf(int device);

// Throws unless it is one of this machine's.
void CheckDevice(int device);

// Throws if this thread's last launch failed.
void CheckLaunch();

}  // namespace infini::gpu
