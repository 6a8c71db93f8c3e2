#pragma once

#include <c10/core/Stream.h>

// Each vendor's stream class converts to PyTorch's, where an outside stream's id is its address.
struct VendorStream {
  operator c10::Stream() const {
    return c10::Stream(c10::Stream::UNSAFE, {type, device},
                       reinterpret_cast<c10::StreamId>(handle));
  }

  c10::DeviceType type;
  c10::DeviceIndex device;
  void* handle;
};
