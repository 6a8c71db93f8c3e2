// Memory that is followed by a page that faults.
#pragma once

#include <cstddef>

#include "standin/core.h"

namespace standin::gpu {

std::size_t PageSize();
// Addresses that fault until they are made writable.
char* Reserve(std::size_t size);
void MakeWritable(char* pages, std::size_t size);

inline std::size_t RoundUp(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// Aligned to 256 bytes, with every bit set, and out of the host's reach. A write to the padding
// around it is a fault when it is freed.
extern const Pages kDevicePages;

// While one lives, this thread may use device pointers.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

// For a handler of SIGSEGV. True if the access was a fair one, and will now succeed.
bool OpenOnFault(void* address);

}  // namespace standin::gpu
