#pragma once

#include <cstddef>
#include <cstdint>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::rt {

// The platform that this thread's `runtime::` calls go to. It starts as the first installed
// accelerator that has a device, else as the CPU. Setting throws if the platform cannot be loaded.
INFINI_EXPORT void set_runtime_device_type(Device::Type type);
INFINI_EXPORT Device::Type runtime_device_type();

// The CUDA Runtime's calls without their prefix. None throws. On the CPU, work is done by the time
// its call returns, whatever the stream.
namespace runtime {

// The values are those of the matching CUDA codes.
enum Error : std::int16_t {
  kSuccess = 0,
  kErrorInvalidValue = 1,
  kErrorMemoryAllocation = 2,
  kErrorNotReady = 600,
  kErrorNotSupported = 801,
  kErrorUnknown = 999,
};

enum MemcpyKind : std::int8_t {
  kMemcpyHostToHost,
  kMemcpyHostToDevice,
  kMemcpyDeviceToHost,
  kMemcpyDeviceToDevice,
};

enum class StreamCaptureMode : std::int8_t {
  kStreamCaptureModeGlobal,
  kStreamCaptureModeThreadLocal,
  kStreamCaptureModeRelaxed,
};

// For `StreamCreateWithFlags`. A non-blocking stream need not be ordered with the null stream, so
// other threads may use that one while it is captured.
inline constexpr unsigned int kStreamDefault = 0;
inline constexpr unsigned int kStreamNonBlocking = 1;

// The vendor's own handles.
using Stream = void*;
using Event = void*;
using Graph = void*;
using GraphExec = void*;

// Why this thread's latest failed call failed.
INFINI_EXPORT const char* GetLastErrorMessage();

INFINI_EXPORT Error SetDevice(int device);
INFINI_EXPORT Error GetDevice(int* device);
INFINI_EXPORT Error GetDeviceCount(int* count);
INFINI_EXPORT Error DeviceSynchronize();

INFINI_EXPORT Error Malloc(void** ptr, std::size_t size);
INFINI_EXPORT Error MallocHost(void** ptr, std::size_t size);
INFINI_EXPORT Error MallocAsync(void** ptr, std::size_t size, Stream stream);
INFINI_EXPORT Error Free(void* ptr);
INFINI_EXPORT Error FreeHost(void* ptr);
INFINI_EXPORT Error FreeAsync(void* ptr, Stream stream);
INFINI_EXPORT Error MemGetInfo(std::size_t* free, std::size_t* total);

INFINI_EXPORT Error Memcpy(void* dst, const void* src, std::size_t count, MemcpyKind kind);
INFINI_EXPORT Error MemcpyAsync(void* dst, const void* src, std::size_t count, MemcpyKind kind,
                                Stream stream);
INFINI_EXPORT Error Memset(void* ptr, int value, std::size_t count);
INFINI_EXPORT Error MemsetAsync(void* ptr, int value, std::size_t count, Stream stream);

INFINI_EXPORT Error StreamCreate(Stream* stream);
INFINI_EXPORT Error StreamCreateWithFlags(Stream* stream, unsigned int flags);
INFINI_EXPORT Error StreamDestroy(Stream stream);
INFINI_EXPORT Error StreamSynchronize(Stream stream);
INFINI_EXPORT Error StreamWaitEvent(Stream stream, Event event, unsigned int flags);

INFINI_EXPORT Error EventCreate(Event* event);
INFINI_EXPORT Error EventCreateWithFlags(Event* event, unsigned int flags);
INFINI_EXPORT Error EventRecord(Event event, Stream stream);
INFINI_EXPORT Error EventQuery(Event event);
INFINI_EXPORT Error EventSynchronize(Event event);
INFINI_EXPORT Error EventDestroy(Event event);
INFINI_EXPORT Error EventElapsedTime(float* ms, Event start, Event end);

// `kErrorNotSupported` unless `Capabilities::graphs`.
INFINI_EXPORT Error StreamBeginCapture(Stream stream, StreamCaptureMode mode);
INFINI_EXPORT Error StreamEndCapture(Stream stream, Graph* graph);
INFINI_EXPORT Error GraphInstantiate(GraphExec* graph_exec, Graph graph);
INFINI_EXPORT Error GraphLaunch(GraphExec graph_exec, Stream stream);
INFINI_EXPORT Error GraphDestroy(Graph graph);
INFINI_EXPORT Error GraphExecDestroy(GraphExec graph_exec);

}  // namespace runtime
}  // namespace infini::rt
