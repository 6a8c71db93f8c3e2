// PyTorch's current device and streams, kept for devices that are not there.
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <cstdint>

#include "infini/export.h"

// The current device, then each device's current stream.
extern "C" {
INFINI_EXPORT std::array<std::int64_t, 3> current{};
}

namespace {

template <c10::DeviceType kType>
struct Guard final : c10::impl::NoOpDeviceGuardImpl<kType> {
  c10::Device getDevice() const override {
    return {kType, static_cast<c10::DeviceIndex>(current[0])};
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current[0] = static_cast<std::uint8_t>(device.index());
  }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::UNSAFE, device, current[1 + device.index()]);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    const c10::Stream previous = getStream(stream.device());
    current[1 + stream.device_index()] = stream.id();
    return previous;
  }
};

template <c10::DeviceType kType>
void Install() {
  static const Guard<kType> guard;
  c10::impl::device_guard_impl_registry[static_cast<std::size_t>(kType)] = &guard;
}

}  // namespace

extern "C" INFINI_EXPORT void Install() {
  Install<c10::kCUDA>();
  Install<c10::kPrivateUse1>();
}
