#pragma once

#include "infini/export.h"
#include "infini/rt/device.h"
#include "infini/rt/runtime.h"

namespace infini::rt {
namespace detail {

// Sets this thread's platform without loading it, and returns the previous setting.
INFINI_EXPORT Device::Type ExchangeRuntimeDeviceType(Device::Type type) noexcept;

template <Device::Type kType, auto kCall>
struct OnPlatform;

template <Device::Type kType, typename... Args, runtime::Error (*kCall)(Args...)>
struct OnPlatform<kType, kCall> {
  static runtime::Error Call(Args... args) {
    const Device::Type previous = ExchangeRuntimeDeviceType(kType);
    const runtime::Error result = kCall(args...);
    ExchangeRuntimeDeviceType(previous);
    return result;
  }
};

}  // namespace detail

// The calls of `runtime`, for one platform whatever the thread's current one is.
template <Device::Type kType>
struct Runtime {
  using Error = runtime::Error;
  using MemcpyKind = runtime::MemcpyKind;
  using StreamCaptureMode = runtime::StreamCaptureMode;
  using Stream = runtime::Stream;
  using Event = runtime::Event;
  using Graph = runtime::Graph;
  using GraphExec = runtime::GraphExec;

  static constexpr Device::Type kDeviceType = kType;
  static constexpr Error kSuccess = runtime::kSuccess;
  static constexpr MemcpyKind kMemcpyHostToHost = runtime::kMemcpyHostToHost;
  static constexpr MemcpyKind kMemcpyHostToDevice = runtime::kMemcpyHostToDevice;
  static constexpr MemcpyKind kMemcpyDeviceToHost = runtime::kMemcpyDeviceToHost;
  static constexpr MemcpyKind kMemcpyDeviceToDevice = runtime::kMemcpyDeviceToDevice;
  static constexpr unsigned int kStreamDefault = runtime::kStreamDefault;
  static constexpr unsigned int kStreamNonBlocking = runtime::kStreamNonBlocking;

#define INFINI_ON_PLATFORM(name) \
  static constexpr auto& name = detail::OnPlatform<kType, runtime::name>::Call
  INFINI_ON_PLATFORM(SetDevice);
  INFINI_ON_PLATFORM(GetDevice);
  INFINI_ON_PLATFORM(GetDeviceCount);
  INFINI_ON_PLATFORM(DeviceSynchronize);
  INFINI_ON_PLATFORM(Malloc);
  INFINI_ON_PLATFORM(MallocHost);
  INFINI_ON_PLATFORM(MallocAsync);
  INFINI_ON_PLATFORM(Free);
  INFINI_ON_PLATFORM(FreeHost);
  INFINI_ON_PLATFORM(FreeAsync);
  INFINI_ON_PLATFORM(MemGetInfo);
  INFINI_ON_PLATFORM(Memcpy);
  INFINI_ON_PLATFORM(MemcpyAsync);
  INFINI_ON_PLATFORM(Memset);
  INFINI_ON_PLATFORM(MemsetAsync);
  INFINI_ON_PLATFORM(StreamCreate);
  INFINI_ON_PLATFORM(StreamCreateWithFlags);
  INFINI_ON_PLATFORM(StreamDestroy);
  INFINI_ON_PLATFORM(StreamSynchronize);
  INFINI_ON_PLATFORM(StreamWaitEvent);
  INFINI_ON_PLATFORM(EventCreate);
  INFINI_ON_PLATFORM(EventCreateWithFlags);
  INFINI_ON_PLATFORM(EventRecord);
  INFINI_ON_PLATFORM(EventQuery);
  INFINI_ON_PLATFORM(EventSynchronize);
  INFINI_ON_PLATFORM(EventDestroy);
  INFINI_ON_PLATFORM(EventElapsedTime);
  INFINI_ON_PLATFORM(StreamBeginCapture);
  INFINI_ON_PLATFORM(StreamEndCapture);
  INFINI_ON_PLATFORM(GraphInstantiate);
  INFINI_ON_PLATFORM(GraphLaunch);
  INFINI_ON_PLATFORM(GraphDestroy);
  INFINI_ON_PLATFORM(GraphExecDestroy);
#undef INFINI_ON_PLATFORM
};

}  // namespace infini::rt
