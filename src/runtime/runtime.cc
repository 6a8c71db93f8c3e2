#include "infini/rt/runtime.h"

#include <algorithm>
#include <string>
#include <utility>

#include "infini/rt/platform_runtime.h"
#include "runtime/fail.h"
#include "runtime/platforms.h"
#include "runtime/registry.h"

namespace infini::rt {
namespace {

constexpr Device::Type kUnchosen = Device::Type::kCount;

thread_local Device::Type current_platform = kUnchosen;
thread_local std::string last_error;

Device::Type FirstPlatformWithDevice() {
  for (std::size_t i = 1; i < kPlatformCount; ++i) {
    const auto type = static_cast<Device::Type>(i);
    if (HasDevice(type)) return type;
  }
  return Device::Type::kCpu;
}

runtime::Error CodeOf(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kInvalidType:
    case Error::Kind::kInvalidValue:
      return runtime::kErrorInvalidValue;
    case Error::Kind::kNotSupported:
      return runtime::kErrorNotSupported;
    case Error::Kind::kOutOfMemory:
      return runtime::kErrorMemoryAllocation;
    case Error::Kind::kRuntime:
      break;
  }
  return runtime::kErrorUnknown;
}

// Runs `body` on the current platform, and turns what it throws into a code and a message.
template <typename Body>
runtime::Error Forward(const char* call, const Body& body) {
  try {
    body(PlatformRuntime(runtime_device_type()));
    return runtime::kSuccess;
  } catch (const Error& error) {
    last_error = Concat(call, ": ", error.what());
    return CodeOf(error.kind());
  } catch (const std::exception& error) {
    last_error = Concat(call, ": ", error.what());
    return runtime::kErrorUnknown;
  }
}

template <typename T>
T* NotNull(T* pointer, const char* name) {
  if (pointer == nullptr) FailValue(name, " must not be null");
  return pointer;
}

// The result is null until `make` has succeeded.
template <typename Make>
runtime::Error Create(const char* call, void** result, const char* name, const Make& make) {
  return Forward(call, [&](DeviceRuntime& platform) {
    *NotNull(result, name) = nullptr;
    *result = make(platform);
  });
}

bool HasBytesToCopy(void* dst, const void* src, std::size_t count, runtime::MemcpyKind kind) {
  if (kind < runtime::kMemcpyHostToHost || kind > runtime::kMemcpyDeviceToDevice) {
    FailValue("kind must be a MemcpyKind, but is ", static_cast<int>(kind));
  }
  if (count == 0) return false;
  NotNull(dst, "dst");
  NotNull(src, "src");
  return true;
}

}  // namespace

void set_runtime_device_type(Device::Type type) {
  PlatformBackend(type);
  current_platform = type;
}

Device::Type runtime_device_type() {
  if (current_platform != kUnchosen) return current_platform;
  static const Device::Type initial = FirstPlatformWithDevice();
  return initial;
}

Device::Type detail::ExchangeRuntimeDeviceType(Device::Type type) noexcept {
  return std::exchange(current_platform, type);
}

namespace runtime {

const char* GetLastErrorMessage() { return last_error.c_str(); }

Error SetDevice(int device) {
  return Forward(__func__, [&](auto& platform) {
    if (device < 0) FailValue("device must be 0 or more, but is ", device);
    platform.SetDevice(device);
  });
}

Error GetDevice(int* device) {
  return Forward(__func__, [&](auto& platform) {
    *NotNull(device, "device") = std::max(platform.CurrentDevice(), 0);
  });
}

Error GetDeviceCount(int* count) {
  return Forward(__func__,
                 [&](auto& platform) { *NotNull(count, "count") = platform.DeviceCount(); });
}

Error DeviceSynchronize() {
  return Forward(__func__, [](auto& platform) { platform.Synchronize(); });
}

Error Malloc(void** ptr, std::size_t size) {
  return Create(__func__, ptr, "ptr",
                [&](auto& platform) { return size == 0 ? nullptr : platform.Allocate(size); });
}

Error MallocHost(void** ptr, std::size_t size) {
  return Create(__func__, ptr, "ptr",
                [&](auto& platform) { return size == 0 ? nullptr : platform.AllocateHost(size); });
}

Error MallocAsync(void** ptr, std::size_t size, Stream stream) {
  return Create(__func__, ptr, "ptr", [&](auto& platform) {
    return size == 0 ? nullptr : platform.AllocateAsync(size, stream);
  });
}

Error Free(void* ptr) {
  return Forward(__func__, [&](auto& platform) {
    if (ptr != nullptr) platform.Free(ptr);
  });
}

Error FreeHost(void* ptr) {
  return Forward(__func__, [&](auto& platform) {
    if (ptr != nullptr) platform.FreeHost(ptr);
  });
}

Error FreeAsync(void* ptr, Stream stream) {
  return Forward(__func__, [&](auto& platform) {
    if (ptr != nullptr) platform.FreeAsync(ptr, stream);
  });
}

Error MemGetInfo(std::size_t* free, std::size_t* total) {
  return Forward(__func__, [&](auto& platform) {
    NotNull(free, "free");
    NotNull(total, "total");
    const DeviceRuntime::Memory memory = platform.MemoryInfo();
    *free = memory.free;
    *total = memory.total;
  });
}

Error Memcpy(void* dst, const void* src, std::size_t count, MemcpyKind kind) {
  return Forward(__func__, [&](auto& platform) {
    if (HasBytesToCopy(dst, src, count, kind)) platform.Copy(dst, src, count, kind);
  });
}

Error MemcpyAsync(void* dst, const void* src, std::size_t count, MemcpyKind kind, Stream stream) {
  return Forward(__func__, [&](auto& platform) {
    if (HasBytesToCopy(dst, src, count, kind)) platform.CopyAsync(dst, src, count, kind, stream);
  });
}

Error Memset(void* ptr, int value, std::size_t count) {
  return Forward(__func__, [&](auto& platform) {
    if (count > 0) platform.Set(NotNull(ptr, "ptr"), value, count);
  });
}

Error MemsetAsync(void* ptr, int value, std::size_t count, Stream stream) {
  return Forward(__func__, [&](auto& platform) {
    if (count > 0) platform.SetAsync(NotNull(ptr, "ptr"), value, count, stream);
  });
}

Error StreamCreate(Stream* stream) {
  return Create(__func__, stream, "stream", [](auto& platform) { return platform.CreateStream(); });
}

Error StreamCreateWithFlags(Stream* stream, unsigned int flags) {
  return Create(__func__, stream, "stream", [&](auto& platform) {
    if (flags > kStreamNonBlocking) {
      FailValue("flags must be kStreamDefault or kStreamNonBlocking, but is ", flags);
    }
    return flags == kStreamDefault ? platform.CreateStream() : platform.CreateNonBlockingStream();
  });
}

Error StreamDestroy(Stream stream) {
  return Forward(__func__, [&](auto& platform) {
    ReleaseScratch(runtime_device_type(), NotNull(stream, "stream"));
    platform.DestroyStream(stream);
  });
}

Error StreamSynchronize(Stream stream) {
  return Forward(__func__, [&](auto& platform) { platform.SynchronizeStream(stream); });
}

Error StreamWaitEvent(Stream stream, Event event, unsigned int flags) {
  return Forward(__func__, [&](auto& platform) {
    if (flags != 0) FailValue("flags must be 0, but is ", flags);
    platform.WaitEvent(stream, NotNull(event, "event"));
  });
}

Error EventCreate(Event* event) { return EventCreateWithFlags(event, 0); }

Error EventCreateWithFlags(Event* event, unsigned int flags) {
  return Create(__func__, event, "event",
                [&](auto& platform) { return platform.CreateEvent(flags); });
}

Error EventRecord(Event event, Stream stream) {
  return Forward(__func__,
                 [&](auto& platform) { platform.RecordEvent(NotNull(event, "event"), stream); });
}

Error EventQuery(Event event) {
  bool done = false;
  const Error result = Forward(
      __func__, [&](auto& platform) { done = platform.IsEventDone(NotNull(event, "event")); });
  return result == kSuccess && !done ? kErrorNotReady : result;
}

Error EventSynchronize(Event event) {
  return Forward(__func__,
                 [&](auto& platform) { platform.SynchronizeEvent(NotNull(event, "event")); });
}

Error EventDestroy(Event event) {
  return Forward(__func__, [&](auto& platform) { platform.DestroyEvent(NotNull(event, "event")); });
}

Error EventElapsedTime(float* ms, Event start, Event end) {
  return Forward(__func__, [&](auto& platform) {
    *NotNull(ms, "ms") = platform.ElapsedMilliseconds(NotNull(start, "start"), NotNull(end, "end"));
  });
}

Error StreamBeginCapture(Stream stream, StreamCaptureMode mode) {
  return Forward(__func__, [&](auto& platform) { platform.BeginCapture(stream, mode); });
}

Error StreamEndCapture(Stream stream, Graph* graph) {
  return Create(__func__, graph, "graph",
                [&](auto& platform) { return platform.EndCapture(stream); });
}

Error GraphInstantiate(GraphExec* graph_exec, Graph graph) {
  return Create(__func__, graph_exec, "graph_exec",
                [&](auto& platform) { return platform.InstantiateGraph(NotNull(graph, "graph")); });
}

Error GraphLaunch(GraphExec graph_exec, Stream stream) {
  return Forward(__func__, [&](auto& platform) {
    platform.LaunchGraph(NotNull(graph_exec, "graph_exec"), stream);
  });
}

Error GraphDestroy(Graph graph) {
  return Forward(__func__, [&](auto& platform) { platform.DestroyGraph(NotNull(graph, "graph")); });
}

Error GraphExecDestroy(GraphExec graph_exec) {
  return Forward(__func__, [&](auto& platform) {
    platform.DestroyGraphExec(NotNull(graph_exec, "graph_exec"));
  });
}

}  // namespace runtime
}  // namespace infini::rt
