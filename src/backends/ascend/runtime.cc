#include "backends/ascend/runtime.h"

#include <acl/acl.h>

#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "backends/ascend/context.h"
#include "backends/ascend/error.h"
#include "backends/ascend/graph.h"
#include "runtime/fail.h"
#include "runtime/vendor/runtime.h"

namespace infini::ascend {
namespace {

using rt::DataType;
using rt::runtime::StreamCaptureMode;
using rt::vendor::Location;
// ACL has one object for a graph and its executable form.
using GraphHandle = std::shared_ptr<Graph>;

// The one size that the fused attention takes in every layout.
constexpr std::int64_t kKvBlockSize = 128;

aclrtMemcpyKind Direction(Location to, Location from) {
  if (from.is_host()) return ACL_MEMCPY_HOST_TO_DEVICE;
  return to.is_host() ? ACL_MEMCPY_DEVICE_TO_HOST : ACL_MEMCPY_DEVICE_TO_DEVICE;
}

aclmdlRICaptureMode ModeOf(StreamCaptureMode mode) {
  if (mode == StreamCaptureMode::kStreamCaptureModeGlobal) return ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
  if (mode == StreamCaptureMode::kStreamCaptureModeRelaxed)
    return ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
  if (mode != StreamCaptureMode::kStreamCaptureModeThreadLocal) {
    FailValue("mode must be a StreamCaptureMode, but is ", static_cast<int>(mode));
  }
  return ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL;
}

Location LocationOf(const void* address) {
  aclrtPtrAttributes attributes{};
  // Some drivers refuse an address that is not theirs.
  if (!Succeeded(aclrtPointerGetAttributes(address, &attributes))) return {};
  const aclrtMemLocation& place = attributes.location;
  if (place.type == ACL_MEM_LOCATION_TYPE_DEVICE) return {static_cast<int>(place.id), false};
  return {.pageable = place.type != ACL_MEM_LOCATION_TYPE_HOST};
}

class AscendRuntime final : public rt::vendor::VendorRuntime {
 public:
  int DeviceCount() override { return CountDevices(); }
  std::string DeviceName(int /*device*/) override { return SocName(); }
  void SetDevice(int device) override { SwitchTo(device); }
  int CurrentDevice() override { return ThreadDevice(); }

  rt::Capabilities GetCapabilities(int /*device*/) override {
    rt::Capabilities capabilities;
    // Each can at least be copied and cast.
    for (int dtype = 0; dtype <= static_cast<int>(DataType::kBool); ++dtype) {
      capabilities.dtypes.push_back(static_cast<DataType>(dtype));
    }
    capabilities.kv_block_size = kKvBlockSize;
    capabilities.graphs = true;
    capabilities.lengths_on_host = true;
    capabilities.graphs_reread_lengths = true;
    return capabilities;
  }

  // The capture may be torch_npu's.
  bool IsCapturing(Stream stream) override {
    if (stream == nullptr) return false;
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    aclmdlRICaptureStatus status = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    aclmdlRI model = nullptr;
    // Chips without capture refuse the question.
    return Succeeded(aclmdlRICaptureGetInfo(stream, &status, &model)) &&
           status != ACL_MODEL_RI_CAPTURE_STATUS_NONE;
  }

  void BeginCapture(Stream stream, StreamCaptureMode mode) override {
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    ascend::BeginCapture(stream, ModeOf(mode));
  }

  rt::runtime::Graph EndCapture(Stream stream) override {
    const rt::DeviceGuard guard = OnDeviceOf(stream);
    return new GraphHandle(ascend::EndCapture(stream));
  }

  rt::runtime::GraphExec InstantiateGraph(rt::runtime::Graph graph) override {
    return new GraphHandle(*static_cast<GraphHandle*>(graph));
  }

  void LaunchGraph(rt::runtime::GraphExec graph_exec, Stream stream) override {
    const GraphHandle& graph = *static_cast<GraphHandle*>(graph_exec);
    const rt::DeviceGuard guard = On(graph->device());
    ascend::LaunchGraph(graph, stream);
  }

  void DestroyGraph(rt::runtime::Graph graph) override { delete static_cast<GraphHandle*>(graph); }
  void DestroyGraphExec(rt::runtime::GraphExec graph_exec) override { DestroyGraph(graph_exec); }

 private:
  Location Locate(const void* address) override { return LocationOf(address); }

  void WaitForDevice() override { SynchronizeBetweenCaptures(); }

  // aclrtMalloc adds the padding that kernels may touch.
  void* NewMemory(std::size_t size) override {
    const int device = ThreadDevice();
    void* memory = nullptr;
    if (const aclError code = aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST)) {
      Check(code, Concat("cannot allocate ", size, " bytes on ascend:", device, ": aclrtMalloc"));
    }
    return memory;
  }

  void* NewPinned(std::size_t size) override {
    void* block = nullptr;
    INFINI_ACL(aclrtMallocHost, &block, size);
    return block;
  }

  void DeleteMemory(void* ptr) override { INFINI_ACL(aclrtFree, ptr); }
  void DeletePinned(void* ptr) override { INFINI_ACL(aclrtFreeHost, ptr); }

  Memory QueryMemory() override {
    Memory memory{};
    INFINI_ACL(aclrtGetMemInfo, ACL_HBM_MEM, &memory.free, &memory.total);
    return memory;
  }

  bool Reaches(int peer) override {
    const int device = ThreadDevice();
    const std::scoped_lock lock(peers_mutex_);
    if (enabled_peers_.contains({device, peer})) return true;
    std::int32_t linked = 0;
    INFINI_ACL(aclrtDeviceCanAccessPeer, &linked, device, peer);
    if (linked == 0 || !Succeeded(aclrtDeviceEnablePeerAccess(peer, 0))) return false;
    enabled_peers_.emplace(device, peer);
    return true;
  }

  void CopyAtOnce(const Transfer& transfer) override {
    const auto& [dst, src, size, to, from] = transfer;
    INFINI_ACL(aclrtMemcpy, dst, size, src, size, Direction(to, from));
  }

  void QueueCopy(const Transfer& transfer, Stream stream) override {
    const auto& [dst, src, size, to, from] = transfer;
    INFINI_ACL(aclrtMemcpyAsync, dst, size, src, size, Direction(to, from), stream);
  }

  void FillAtOnce(void* ptr, int value, std::size_t size) override {
    INFINI_ACL(aclrtMemset, ptr, size, value, size);
  }

  void QueueFill(void* ptr, int value, std::size_t size, Stream stream) override {
    INFINI_ACL(aclrtMemsetAsync, ptr, size, value, size, stream);
  }

  Stream NewStream() override {
    Stream stream = nullptr;
    INFINI_ACL(aclrtCreateStream, &stream);
    return stream;
  }

  void DeleteStream(Stream stream) override {
    AbandonCapture(stream);
    INFINI_ACL(aclrtDestroyStream, stream);
  }

  void WaitForStream(Stream stream) override { SynchronizeAndReleaseGraphs(stream); }

  void QueueWait(Stream stream, Event event) override {
    INFINI_ACL(aclrtStreamWaitEvent, stream, event);
  }

  // Only the "Ex" kind can be recorded again without a reset, as CUDA's can.
  Event NewEvent(bool timed) override {
    Event event = nullptr;
    INFINI_ACL(aclrtCreateEventExWithFlag, &event,
               ACL_EVENT_SYNC | (timed ? ACL_EVENT_TIME_LINE : 0));
    return event;
  }

  void DeleteEvent(Event event) override { INFINI_ACL(aclrtDestroyEvent, event); }

  void QueueEvent(Event event, Stream stream) override {
    INFINI_ACL(aclrtRecordEvent, event, stream);
  }

  bool QueryEvent(Event event) override {
    aclrtEventRecordedStatus status{};
    INFINI_ACL(aclrtQueryEventStatus, event, &status);
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
  }

  void WaitForEvent(Event event) override { INFINI_ACL(aclrtSynchronizeEvent, event); }

  float MillisecondsBetween(Event start, Event end) override {
    float milliseconds = 0;
    INFINI_ACL(aclrtEventElapsedTime, &milliseconds, start, end);
    return milliseconds;
  }

  std::mutex peers_mutex_;
  std::set<std::pair<int, int>> enabled_peers_;
};

}  // namespace

rt::DeviceRuntime& Runtime() {
  static auto* runtime = new AscendRuntime;
  return *runtime;
}

bool IsPinned(const void* address) {
  const Location location = LocationOf(address);
  return location.is_host() && !location.pageable;
}

std::string SocName() {
  const char* name = aclrtGetSocName();
  return name == nullptr ? "" : name;
}

}  // namespace infini::ascend
