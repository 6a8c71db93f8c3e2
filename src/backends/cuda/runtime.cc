#include "backends/cuda/runtime.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "backends/cuda/captures.h"
#include "backends/cuda/device.h"
#include "backends/cuda/error.h"
#include "backends/cuda/pinned.h"
#include "backends/cuda/thread_device.h"
#include "runtime/device_memory.h"
#include "runtime/fail.h"
#include "runtime/freeing.h"
#include "runtime/handle_owners.h"

namespace infini::gpu {
namespace {

using rt::DataType;
using rt::runtime::MemcpyKind;
using rt::runtime::StreamCaptureMode;

constexpr std::int64_t kKvBlockSize = 16;

auto AsStream(void* handle) { return static_cast<Stream>(handle); }
auto AsEvent(void* handle) { return static_cast<GPU_API(Event_t)>(handle); }
auto AsGraph(void* handle) { return static_cast<GPU_API(Graph_t)>(handle); }
auto AsGraphExec(void* handle) { return static_cast<GPU_API(GraphExec_t)>(handle); }

auto ModeOf(StreamCaptureMode mode) {
  switch (mode) {
    case StreamCaptureMode::kStreamCaptureModeGlobal:
      return GPU_API(StreamCaptureModeGlobal);
    case StreamCaptureMode::kStreamCaptureModeThreadLocal:
      return GPU_API(StreamCaptureModeThreadLocal);
    case StreamCaptureMode::kStreamCaptureModeRelaxed:
      return GPU_API(StreamCaptureModeRelaxed);
  }
  FailValue("mode must be a StreamCaptureMode, but is ", static_cast<int>(mode));
}

// Nothing for host memory, pinned or not.
std::optional<int> DeviceOf(const void* address) {
  PointerAttributes attributes{};
  // Older runtimes refuse an address that is not theirs.
  if (!Succeeded(GPU_API(PointerGetAttributes)(&attributes, address))) return std::nullopt;
  if (MemoryTypeOf(attributes) != GPU_API(MemoryTypeDevice)) return std::nullopt;
  return attributes.device;
}

class GpuRuntime final : public rt::DeviceRuntime, public rt::DeviceMemory {
 public:
  int DeviceCount() override { return CountDevices(); }
  std::string DeviceName(int device) override { return FactsOf(device).name; }

  rt::Capabilities GetCapabilities(int device) override {
    const bool has_bfloat16 = FactsOf(device).architecture >= kOldestWithBFloat16;
    rt::Capabilities capabilities;
    for (int each = 0; each <= static_cast<int>(DataType::kBool); ++each) {
      capabilities.dtypes.push_back(static_cast<DataType>(each));
    }
    if constexpr (GPU_HAS_F64 == 0) std::erase(capabilities.dtypes, DataType::kFloat64);
    if (!has_bfloat16) std::erase(capabilities.dtypes, DataType::kBFloat16);
    capabilities.kv_block_size = kKvBlockSize;
    capabilities.graphs = true;
    return capabilities;
  }

  void SetDevice(int device) override {
    CheckDevice(device);
    INFINI_GPU(SetDevice, device);
    NoteUse(device);
  }

  int CurrentDevice() override {
    const int device = ThreadDevice();
    if (device >= 0) NoteUse(device);
    return device;
  }

  void Synchronize() override { INFINI_GPU(DeviceSynchronize); }

  bool IsOnDevice(const void* address) override { return DeviceOf(address).has_value(); }

  void* Allocate(std::size_t size) override {
    const int device = DeviceToUse();
    void* memory = nullptr;
    CheckAllocation(GPU_API(Malloc)(&memory, size), size, device);
    return memory;
  }

  void Free(void* ptr) override {
    const int device = DeviceOrCurrent(ptr);
    captures_.Free(ptr, device, [this, ptr, device] {
      const rt::DeviceGuard guard(*this, device);
      rt::ReleaseAfter([&] { Synchronize(); }, [&] { INFINI_GPU(Free, ptr); });
    });
  }

#if GPU_HAS_MEMORY_POOLS
  void* AllocateAsync(std::size_t size, Stream stream) override {
    const int device = DeviceToUse();
    void* memory = nullptr;
    CheckAllocation(GPU_API(MallocAsync)(&memory, size, AsStream(stream)), size, device);
    return memory;
  }

  void FreeAsync(void* ptr, Stream stream) override {
    INFINI_GPU(FreeAsync, ptr, AsStream(stream));
  }
#else
  void* AllocateAsync(std::size_t size, Stream /*stream*/) override { return Allocate(size); }
  void FreeAsync(void* ptr, Stream /*stream*/) override { Free(ptr); }
#endif

  void* AllocateHost(std::size_t size) override {
    const int device = DeviceToUse();
    void* block = pinned_.Allocate(size, uses_several_devices_);
    pinned_users_.Add(block, size, device);
    return block;
  }

  void FreeHost(void* ptr) override {
    captures_.Free(ptr, Captures::kEveryDevice, [this, ptr] {
      rt::ReleaseAfter(
          [&] {
            for (const int device : pinned_users_.Remove(ptr)) SynchronizeDevice(device);
          },
          [&] { pinned_.Free(ptr, uses_several_devices_); });
    });
  }

  Memory MemoryInfo() override {
    Memory memory{};
    INFINI_GPU(MemGetInfo, &memory.free, &memory.total);
    return memory;
  }

  // The vendor's copy follows the work of the current device alone, and may return before it ends.
  void Copy(void* dst, const void* src, std::size_t size, MemcpyKind /*kind*/) override {
    const std::optional<int> to = DeviceOf(dst);
    const std::optional<int> from = DeviceOf(src);
    if (to && from && *to != *from) SynchronizeDevice(*from);
    const rt::DeviceGuard guard(*this, to ? *to : DeviceOrCurrent(src));
    INFINI_GPU(Memcpy, dst, src, size, GPU_API(MemcpyDefault));
    if (to) SynchronizeStream(nullptr);
  }

  void CopyAsync(void* dst, const void* src, std::size_t size, MemcpyKind /*kind*/,
                 Stream stream) override {
    const int device = DeviceOfStream(stream);
    pinned_users_.NoteUse(dst, device);
    pinned_users_.NoteUse(src, device);
    INFINI_GPU(MemcpyAsync, dst, src, size, GPU_API(MemcpyDefault), AsStream(stream));
  }

  void Set(void* ptr, int value, std::size_t size) override {
    const rt::DeviceGuard guard(*this, DeviceOrCurrent(ptr));
    INFINI_GPU(Memset, ptr, value, size);
    SynchronizeStream(nullptr);
  }

  void SetAsync(void* ptr, int value, std::size_t size, Stream stream) override {
    pinned_users_.NoteUse(ptr, DeviceOfStream(stream));
    INFINI_GPU(MemsetAsync, ptr, value, size, AsStream(stream));
  }

  Stream CreateStream() override { return NewStream(GPU_API(StreamDefault)); }
  Stream CreateNonBlockingStream() override { return NewStream(GPU_API(StreamNonBlocking)); }

  void DestroyStream(Stream stream) override {
    stream_owners_.Remove(stream);
    INFINI_GPU(StreamDestroy, AsStream(stream));
    captures_.End(stream);
  }

  void SynchronizeStream(Stream stream) override {
    INFINI_GPU(StreamSynchronize, AsStream(stream));
  }

  void WaitEvent(Stream stream, Event event) override {
    INFINI_GPU(StreamWaitEvent, AsStream(stream), AsEvent(event), 0);
  }

  Event CreateEvent(unsigned int flags) override {
    GPU_API(Event_t) event = nullptr;
    INFINI_GPU(EventCreateWithFlags, &event, flags);
    return event;
  }

  void RecordEvent(Event event, Stream stream) override {
    INFINI_GPU(EventRecord, AsEvent(event), AsStream(stream));
  }

  bool IsEventDone(Event event) override {
    const Status status = GPU_API(EventQuery)(AsEvent(event));
    if (status != GPU_API(ErrorNotReady)) Check(status, INFINI_GPU_QUOTE(GPU_API(EventQuery)));
    return Succeeded(status);
  }

  void SynchronizeEvent(Event event) override { INFINI_GPU(EventSynchronize, AsEvent(event)); }
  void DestroyEvent(Event event) override { INFINI_GPU(EventDestroy, AsEvent(event)); }

  float ElapsedMilliseconds(Event start, Event end) override {
    float milliseconds = 0;
    INFINI_GPU(EventElapsedTime, &milliseconds, AsEvent(start), AsEvent(end));
    return milliseconds;
  }

  bool IsCapturing(Stream stream) override {
    // The null stream cannot be captured, and asking about it is an error while another is.
    if (stream == nullptr) return false;
    auto status = GPU_API(StreamCaptureStatusNone);
    INFINI_GPU(StreamIsCapturing, AsStream(stream), &status);
    return status != GPU_API(StreamCaptureStatusNone);
  }

  void BeginCapture(Stream stream, StreamCaptureMode mode) override {
    const bool is_global = mode == StreamCaptureMode::kStreamCaptureModeGlobal;
    captures_.Begin(stream, is_global ? Captures::kEveryDevice : DeviceOfStream(stream),
                    [&] { INFINI_GPU(StreamBeginCapture, AsStream(stream), ModeOf(mode)); });
  }

  rt::runtime::Graph EndCapture(Stream stream) override {
    GPU_API(Graph_t) graph = nullptr;
    try {
      INFINI_GPU(StreamEndCapture, AsStream(stream), &graph);
    } catch (const Error&) {
      // A spoilt capture has ended, but not one that the wrong thread tried to end.
      if (!IsCapturing(stream)) captures_.End(stream);
      throw;
    }
    captures_.End(stream);
    return graph;
  }

  // The form that every vendor has: CUDA 12 keeps it as an overload.
  rt::runtime::GraphExec InstantiateGraph(rt::runtime::Graph graph) override {
    GPU_API(GraphExec_t) graph_exec = nullptr;
    INFINI_GPU(GraphInstantiate, &graph_exec, AsGraph(graph), nullptr, nullptr, 0);
    return graph_exec;
  }

  void LaunchGraph(rt::runtime::GraphExec graph_exec, Stream stream) override {
    INFINI_GPU(GraphLaunch, AsGraphExec(graph_exec), AsStream(stream));
  }

  void DestroyGraph(rt::runtime::Graph graph) override { INFINI_GPU(GraphDestroy, AsGraph(graph)); }

  void DestroyGraphExec(rt::runtime::GraphExec graph_exec) override {
    INFINI_GPU(GraphExecDestroy, AsGraphExec(graph_exec));
  }

 private:
  static void CheckAllocation(Status status, std::size_t size, int device) {
    if (Succeeded(status)) return;
    FailCall(status, Concat("cannot allocate ", size, " bytes on ", kPlatform, ":", device, ": ",
                            INFINI_GPU_QUOTE(GPU_API(Malloc))));
  }

  Stream NewStream(unsigned int flags) {
    const int device = DeviceToUse();
    gpu::Stream stream = nullptr;
    INFINI_GPU(StreamCreateWithFlags, &stream, flags);
    stream_owners_.Add(stream, device);
    return stream;
  }

  void NoteUse(int device) {
    int first = first_device_.load(std::memory_order_relaxed);
    if (first < 0 && first_device_.compare_exchange_strong(first, device)) return;
    if (first != device && !uses_several_devices_) uses_several_devices_ = true;
  }

  // Where the vendor's next call works.
  int DeviceToUse() {
    const int device = std::max(ThreadDevice(), 0);
    NoteUse(device);
    return device;
  }

  int DeviceOrCurrent(const void* address) {
    const std::optional<int> device = DeviceOf(address);
    return device ? *device : DeviceToUse();
  }

  int DeviceOfStream(Stream stream) {
    const int device = stream_owners_[stream];
    return device < 0 ? DeviceToUse() : device;
  }

  void SynchronizeDevice(int device) {
    const rt::DeviceGuard guard(*this, device);
    Synchronize();
  }

  std::atomic<int> first_device_ = -1;
  std::atomic<bool> uses_several_devices_ = false;
  rt::HandleOwners stream_owners_;
  Captures captures_;
  PinnedBlocks pinned_;
  rt::PinnedUsers pinned_users_;
};

}  // namespace

rt::DeviceRuntime& Runtime() {
  static auto* runtime = new GpuRuntime;
  return *runtime;
}

}  // namespace infini::gpu
