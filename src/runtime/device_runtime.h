#pragma once

#include <cstddef>
#include <string>

#include "infini/rt/capabilities.h"
#include "infini/rt/runtime.h"

namespace infini::rt {

// A platform's side of `infini::rt::runtime`. Arguments arrive checked, sizes are never 0 and
// pointers never null (streams aside); a failure is thrown as `infini::Error`.
class INFINI_EXPORT DeviceRuntime {
 public:
  using Stream = runtime::Stream;
  using Event = runtime::Event;

  struct Memory {
    std::size_t free;
    std::size_t total;
  };

  virtual ~DeviceRuntime() = default;

  virtual int DeviceCount() = 0;
  virtual std::string DeviceName(int device) = 0;
  virtual Capabilities GetCapabilities(int device) = 0;
  virtual void SetDevice(int device) = 0;
  // -1 on a thread that has no device yet. Asking opens none; a call that needs one takes device 0.
  virtual int CurrentDevice() = 0;
  virtual void Synchronize() = 0;

  // Aligned to at least 64 bytes.
  virtual void* Allocate(std::size_t size) = 0;
  virtual void* AllocateHost(std::size_t size) = 0;
  virtual void* AllocateAsync(std::size_t size, Stream stream) = 0;
  // Waits for queued work that may still use the memory.
  virtual void Free(void* ptr) = 0;
  virtual void FreeHost(void* ptr) = 0;
  virtual void FreeAsync(void* ptr, Stream stream) = 0;
  virtual Memory MemoryInfo() = 0;

  virtual void Copy(void* dst, const void* src, std::size_t size, runtime::MemcpyKind kind) = 0;
  virtual void CopyAsync(void* dst, const void* src, std::size_t size, runtime::MemcpyKind kind,
                         Stream stream) = 0;
  virtual void Set(void* ptr, int value, std::size_t size) = 0;
  virtual void SetAsync(void* ptr, int value, std::size_t size, Stream stream) = 0;

  virtual Stream CreateStream() = 0;
  // For a platform whose usual streams are ordered with the null stream: one that is not.
  virtual Stream CreateNonBlockingStream() { return CreateStream(); }
  virtual void DestroyStream(Stream stream) = 0;
  virtual void SynchronizeStream(Stream stream) = 0;
  virtual void WaitEvent(Stream stream, Event event) = 0;

  virtual Event CreateEvent(unsigned int flags) = 0;
  virtual void RecordEvent(Event event, Stream stream) = 0;
  virtual bool IsEventDone(Event event) = 0;
  virtual void SynchronizeEvent(Event event) = 0;
  virtual void DestroyEvent(Event event) = 0;
  virtual float ElapsedMilliseconds(Event start, Event end) = 0;

  // A platform without graphs leaves these as they are: they refuse.
  virtual bool IsCapturing(Stream /*stream*/) { return false; }
  virtual void BeginCapture(Stream stream, runtime::StreamCaptureMode mode);
  virtual runtime::Graph EndCapture(Stream stream);
  virtual runtime::GraphExec InstantiateGraph(runtime::Graph graph);
  virtual void LaunchGraph(runtime::GraphExec graph_exec, Stream stream);
  virtual void DestroyGraph(runtime::Graph graph);
  virtual void DestroyGraphExec(runtime::GraphExec graph_exec);
};

// Makes a device current on this thread for a scope. A thread that had none keeps it.
class DeviceGuard {
 public:
  DeviceGuard(DeviceRuntime& runtime, int device)
      : runtime_(runtime), previous_(runtime.CurrentDevice()), switched_(previous_ != device) {
    if (switched_) runtime_.SetDevice(device);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

  ~DeviceGuard() {
    try {
      if (switched_ && previous_ >= 0) runtime_.SetDevice(previous_);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device fails the next call instead.
    }
  }

 private:
  DeviceRuntime& runtime_;
  int previous_;
  bool switched_;
};

}  // namespace infini::rt
