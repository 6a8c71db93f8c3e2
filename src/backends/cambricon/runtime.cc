#include "backends/cambricon/runtime.h"

#include <cnrt.h>

#include <cstring>

#include "backends/cambricon/error.h"
#include "backends/cambricon/queue.h"
#include "runtime/fail.h"
#include "runtime/vendor/runtime.h"

namespace infini::cambricon {
namespace {

using rt::DataType;
using rt::runtime::StreamCaptureMode;
using rt::vendor::Location;

// Attention gathers whole blocks, so small ones waste least.
constexpr std::int64_t kKvBlockSize = 16;

auto NotifierOf(void* event) { return static_cast<cnrtNotifier_t>(event); }
auto TopoOf(void* graph) { return static_cast<cnrtTaskTopo_t>(graph); }
auto EntityOf(void* graph_exec) { return static_cast<cnrtTaskTopoEntity_t>(graph_exec); }

cnrtQueueCaptureMode_t ModeOf(StreamCaptureMode mode) {
  if (mode == StreamCaptureMode::kStreamCaptureModeGlobal) return cnrtQueueCaptureModeGlobal;
  if (mode == StreamCaptureMode::kStreamCaptureModeRelaxed) return cnrtQueueCaptureModeRelaxed;
  if (mode != StreamCaptureMode::kStreamCaptureModeThreadLocal) {
    FailValue("mode must be a StreamCaptureMode, but is ", static_cast<int>(mode));
  }
  return cnrtQueueCaptureModeThreadLocal;
}

cnrtMemTransDir_t Direction(Location to, Location from) {
  if (from.is_host()) return cnrtMemcpyHostToDev;
  return to.is_host() ? cnrtMemcpyDevToHost : cnrtMemcpyDevToDev;
}

class CambriconRuntime final : public rt::vendor::VendorRuntime {
 public:
  int DeviceCount() override {
    unsigned int count = 0;
    const cnrtRet_t code = cnrtGetDeviceCount(&count);
    if (code != cnrtErrorNoDevice) CheckCnrt(code, "cnrtGetDeviceCount");
    return Succeeded(code) ? static_cast<int>(count) : 0;
  }

  std::string DeviceName(int device) override { return PropertiesOf(device).name; }

  rt::Capabilities GetCapabilities(int device) override {
    rt::Capabilities capabilities;
    capabilities.dtypes = {DataType::kInt8,     DataType::kInt16,   DataType::kInt32,
                           DataType::kInt64,    DataType::kUInt8,   DataType::kFloat16,
                           DataType::kBFloat16, DataType::kFloat32, DataType::kBool};
    if (PropertiesOf(device).BF16ComputingSupported == 0) {
      std::erase(capabilities.dtypes, DataType::kBFloat16);
    }
    capabilities.kv_block_size = kKvBlockSize;
    capabilities.graphs = true;
    capabilities.lengths_on_host = true;
    return capabilities;
  }

  void SetDevice(int device) override {
    const cnrtRet_t code = cnrtSetDevice(device);
    if (Succeeded(code)) return;
    CheckDevice(device);
    CheckCnrt(code, "cnrtSetDevice");
  }

  // CNRT is asked every time, since torch_mlu changes it too.
  int CurrentDevice() override {
    int device = 0;
    INFINI_CNRT(cnrtGetDevice, &device);
    return device;
  }

  bool IsCapturing(Stream stream) override {
    if (QueueOf(stream) == cnrtQueueLegacy) return false;
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    cnrtQueueCaptureStatus_t status = cnrtQueueCaptureStatusNone;
    INFINI_CNRT(cnrtQueueIsCapturing, QueueOf(stream), &status);
    return status != cnrtQueueCaptureStatusNone;
  }

  void BeginCapture(Stream stream, StreamCaptureMode mode) override {
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    INFINI_CNRT(cnrtQueueBeginCapture, QueueOf(stream), ModeOf(mode));
  }

  rt::runtime::Graph EndCapture(Stream stream) override {
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    cnrtTaskTopo_t topo = nullptr;
    INFINI_CNRT(cnrtQueueEndCapture, QueueOf(stream), &topo);
    graph_owners_.Add(topo, CurrentDevice());
    return topo;
  }

  rt::runtime::GraphExec InstantiateGraph(rt::runtime::Graph graph) override {
    const rt::DeviceGuard guard = On(graph_owners_[graph]);
    cnrtTaskTopoEntity_t entity = nullptr;
    INFINI_CNRT(cnrtTaskTopoInstantiate, &entity, TopoOf(graph), nullptr, nullptr, 0);
    return entity;
  }

  void LaunchGraph(rt::runtime::GraphExec graph_exec, Stream stream) override {
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    INFINI_CNRT(cnrtTaskTopoEntityInvoke, EntityOf(graph_exec), QueueOf(stream));
  }

  void DestroyGraph(rt::runtime::Graph graph) override {
    graph_owners_.Remove(graph);
    INFINI_CNRT(cnrtTaskTopoDestroy, TopoOf(graph));
  }

  void DestroyGraphExec(rt::runtime::GraphExec graph_exec) override {
    INFINI_CNRT(cnrtTaskTopoEntityDestroy, EntityOf(graph_exec));
  }

 private:
  void CheckDevice(int device) {
    if (const int count = DeviceCount(); device < 0 || device >= count) {
      FailValue("device must be below ", count, ", the number of cambricon devices, but is ",
                device);
    }
  }

  cnrtDeviceProp_t PropertiesOf(int device) {
    CheckDevice(device);
    cnrtDeviceProp_t properties{};
    INFINI_CNRT(cnrtGetDeviceProperties, &properties, device);
    return properties;
  }

  Location Locate(const void* address) override {
    cnrtPointerAttributes_t attributes{};
    // CNRT may refuse an address that is not its own.
    if (!Succeeded(cnrtPointerGetAttributes(&attributes, address))) return {};
    if (attributes.type == cnrtMemTypeDevice) return {attributes.device, false};
    return {.pageable = attributes.type != cnrtMemTypeHost};
  }

  void WaitForDevice() override { INFINI_CNRT(cnrtSyncDevice); }

  void* NewMemory(std::size_t size) override {
    void* memory = nullptr;
    if (const cnrtRet_t code = cnrtMalloc(&memory, size); !Succeeded(code)) {
      CheckCnrt(code, Concat("cannot allocate ", size, " bytes on cambricon:", CurrentDevice(),
                             ": cnrtMalloc"));
    }
    return memory;
  }

  void* NewPinned(std::size_t size) override {
    void* memory = nullptr;
    INFINI_CNRT(cnrtHostMalloc, &memory, size);
    return memory;
  }

  void DeleteMemory(void* ptr) override { INFINI_CNRT(cnrtFree, ptr); }
  void DeletePinned(void* ptr) override { INFINI_CNRT(cnrtFreeHost, ptr); }

  Memory QueryMemory() override {
    Memory memory{};
    INFINI_CNRT(cnrtMemGetInfo, &memory.free, &memory.total);
    return memory;
  }

  bool Reaches(int peer) override {
    unsigned int reaches = 0;
    INFINI_CNRT(cnrtGetPeerAccessibility, &reaches, CurrentDevice(), peer);
    return reaches != 0;
  }

  // CNRT's sources are not const.
  void CopyAtOnce(const Transfer& transfer) override {
    const auto& [dst, src, size, to, from] = transfer;
    if (transfer.crosses_devices()) {
      INFINI_CNRT(cnrtMemcpyPeer, dst, to.device, const_cast<void*>(src), from.device, size);
    } else {
      INFINI_CNRT(cnrtMemcpy, dst, const_cast<void*>(src), size, Direction(to, from));
    }
  }

  void QueueCopy(const Transfer& transfer, Stream stream) override {
    const auto& [dst, src, size, to, from] = transfer;
    INFINI_CNRT(cnrtMemcpyAsync_V3, dst, const_cast<void*>(src), size, QueueOf(stream),
                Direction(to, from));
  }

  // CNRT fills only device memory.
  void FillAtOnce(void* ptr, int value, std::size_t size) override {
    if (IsOnDevice(ptr)) return INFINI_CNRT(cnrtMemset, ptr, value, size);
    FillPinned(ptr, value, size);
  }

  void QueueFill(void* ptr, int value, std::size_t size, Stream stream) override {
    if (IsOnDevice(ptr)) return INFINI_CNRT(cnrtMemsetAsync, ptr, value, size, QueueOf(stream));
    WaitForStream(stream);
    FillPinned(ptr, value, size);
  }

  void FillPinned(void* ptr, int value, std::size_t size) {
    if (Locate(ptr).pageable) FailValue("ptr must be device or pinned memory, but is neither");
    std::memset(ptr, value, size);
  }

  Stream NewStream() override {
    cnrtQueue_t queue = nullptr;
    INFINI_CNRT(cnrtQueueCreate, &queue);
    return queue;
  }

  void DeleteStream(Stream stream) override { INFINI_CNRT(cnrtQueueDestroy, QueueOf(stream)); }
  void WaitForStream(Stream stream) override { INFINI_CNRT(cnrtQueueSync, QueueOf(stream)); }

  void QueueWait(Stream stream, Event event) override {
    INFINI_CNRT(cnrtQueueWaitNotifier, NotifierOf(event), QueueOf(stream), 0);
  }

  Event NewEvent(bool timed) override {
    cnrtNotifier_t notifier = nullptr;
    INFINI_CNRT(cnrtNotifierCreateWithFlags, &notifier,
                timed ? CNRT_NOTIFIER_DEFAULT : CNRT_NOTIFIER_DISABLE_TIMING_ALL);
    return notifier;
  }

  void DeleteEvent(Event event) override { INFINI_CNRT(cnrtNotifierDestroy, NotifierOf(event)); }

  void QueueEvent(Event event, Stream stream) override {
    INFINI_CNRT(cnrtPlaceNotifier, NotifierOf(event), QueueOf(stream));
  }

  // The vendor's documents give both codes for work that is pending.
  bool QueryEvent(Event event) override {
    const cnrtRet_t code = cnrtQueryNotifier(NotifierOf(event));
    if (code != cnrtErrorNotReady && code != cnrtErrorBusy) CheckCnrt(code, "cnrtQueryNotifier");
    return Succeeded(code);
  }

  void WaitForEvent(Event event) override { INFINI_CNRT(cnrtWaitNotifier, NotifierOf(event)); }

  float MillisecondsBetween(Event start, Event end) override {
    float milliseconds = 0;
    INFINI_CNRT(cnrtNotifierElapsedTime, NotifierOf(start), NotifierOf(end), &milliseconds);
    return milliseconds;
  }

  rt::HandleOwners graph_owners_;
};

}  // namespace

rt::DeviceRuntime& Runtime() {
  static auto* runtime = new CambriconRuntime;
  return *runtime;
}

}  // namespace infini::cambricon
