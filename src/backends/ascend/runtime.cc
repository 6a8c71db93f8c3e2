#include "backends/ascend/runtime.h"

#include <acl/acl.h>

#include "backends/ascend/context.h"
#include "backends/ascend/error.h"
#include "backends/ascend/memory.h"
#include "runtime/device_memory.h"
#include "runtime/fail.h"
#include "runtime/freeing.h"
#include "runtime/handle_owners.h"

namespace infini::ascend {
namespace {

using rt::DataType;
using rt::runtime::MemcpyKind;

// The one size that the fused attention takes in every layout.
constexpr std::int64_t kKvBlockSize = 128;
// cudaEventDisableTiming.
constexpr unsigned int kEventWithoutTiming = 2;

class AscendRuntime final : public rt::DeviceRuntime, public rt::DeviceMemory {
 public:
  int DeviceCount() override { return CountDevices(); }
  std::string DeviceName(int /*device*/) override { return SocName(); }
  void SetDevice(int device) override { SwitchTo(device); }
  int CurrentDevice() override { return ThreadDevice(); }
  void Synchronize() override { SynchronizeDevice(kNoDevice); }

  rt::Capabilities GetCapabilities(int /*device*/) override {
    rt::Capabilities capabilities;
    // Each can at least be copied and cast.
    for (int dtype = 0; dtype <= static_cast<int>(DataType::kBool); ++dtype) {
      capabilities.dtypes.push_back(static_cast<DataType>(dtype));
    }
    capabilities.kv_block_size = kKvBlockSize;
    capabilities.lengths_on_host = true;
    return capabilities;
  }

  bool IsOnDevice(const void* address) override { return Locate(address).device != kNoDevice; }

  // aclrtMalloc adds the padding that kernels may touch.
  void* Allocate(std::size_t size) override {
    const int device = BindThread();
    void* memory = nullptr;
    if (const aclError code = aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST)) {
      Check(code, Concat("cannot allocate ", size, " bytes on ascend:", device, ": aclrtMalloc"));
    }
    return memory;
  }

  void* AllocateHost(std::size_t size) override { return AllocatePinned(size); }

  void* AllocateAsync(std::size_t size, Stream stream) override {
    const OnDevice scope(owners_[stream]);
    return Allocate(size);
  }

  void Free(void* ptr) override { FreeAfterWork(ptr); }
  void FreeHost(void* ptr) override { FreeHostAfterWork(ptr); }
  void FreeAsync(void* ptr, Stream /*stream*/) override { FreeAfterWork(ptr); }

  Memory MemoryInfo() override {
    BindThread();
    Memory memory{};
    INFINI_ACL(aclrtGetMemInfo, ACL_HBM_MEM, &memory.free, &memory.total);
    return memory;
  }

  void Copy(void* dst, const void* src, std::size_t size, MemcpyKind /*kind*/) override {
    CopyAfterWork(dst, src, size);
  }

  void CopyAsync(void* dst, const void* src, std::size_t size, MemcpyKind /*kind*/,
                 Stream stream) override {
    const OnDevice scope(owners_[stream]);
    QueueCopy(dst, src, size, stream);
  }

  void Set(void* ptr, int value, std::size_t size) override { SetAfterWork(ptr, value, size); }

  void SetAsync(void* ptr, int value, std::size_t size, Stream stream) override {
    const OnDevice scope(owners_[stream]);
    QueueSet(ptr, value, size, stream);
  }

  Stream CreateStream() override {
    const int device = BindThread();
    Stream stream = nullptr;
    INFINI_ACL(aclrtCreateStream, &stream);
    owners_.Add(stream, device);
    return stream;
  }

  void DestroyStream(Stream stream) override {
    const OnDevice scope(owners_[stream]);
    rt::ReleaseAfter([&] { INFINI_ACL(aclrtSynchronizeStream, stream); },
                     [&] {
                       owners_.Remove(stream);
                       INFINI_ACL(aclrtDestroyStream, stream);
                     });
  }

  void SynchronizeStream(Stream stream) override {
    const OnDevice scope(owners_[stream]);
    INFINI_ACL(aclrtSynchronizeStream, stream);
  }

  void WaitEvent(Stream stream, Event event) override {
    const OnDevice scope(owners_[stream]);
    const int source = owners_[event];
    // Not every CANN lets a stream wait for another device.
    if (source != kNoDevice && source != ThreadDevice()) {
      SynchronizeEvent(event);
    } else {
      INFINI_ACL(aclrtStreamWaitEvent, stream, event);
    }
  }

  // Only the "Ex" kind can be recorded again without a reset, as CUDA's can.
  Event CreateEvent(unsigned int flags) override {
    const int device = BindThread();
    const std::uint32_t timing = (flags & kEventWithoutTiming) != 0 ? 0 : ACL_EVENT_TIME_LINE;
    Event event = nullptr;
    INFINI_ACL(aclrtCreateEventExWithFlag, &event, ACL_EVENT_SYNC | timing);
    owners_.Add(event, device);
    return event;
  }

  void RecordEvent(Event event, Stream stream) override {
    const OnDevice scope(owners_[stream]);
    INFINI_ACL(aclrtRecordEvent, event, stream);
  }

  bool IsEventDone(Event event) override {
    const OnDevice scope(owners_[event]);
    aclrtEventRecordedStatus status{};
    INFINI_ACL(aclrtQueryEventStatus, event, &status);
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
  }

  void SynchronizeEvent(Event event) override {
    const OnDevice scope(owners_[event]);
    INFINI_ACL(aclrtSynchronizeEvent, event);
  }

  void DestroyEvent(Event event) override {
    const OnDevice scope(owners_[event]);
    owners_.Remove(event);
    INFINI_ACL(aclrtDestroyEvent, event);
  }

  float ElapsedMilliseconds(Event start, Event end) override {
    const OnDevice scope(owners_[start]);
    float milliseconds = 0;
    INFINI_ACL(aclrtEventElapsedTime, &milliseconds, start, end);
    return milliseconds;
  }

  // We capture nothing ourselves, but torch_npu may be capturing the stream that it passes.
  bool IsCapturing(Stream stream) override {
    if (stream == nullptr) return false;
    const OnDevice scope(owners_[stream]);
    aclmdlRICaptureStatus status = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    aclmdlRI model = nullptr;
    // Chips without capture refuse the question.
    return Succeeded(aclmdlRICaptureGetInfo(stream, &status, &model)) &&
           status != ACL_MODEL_RI_CAPTURE_STATUS_NONE;
  }

  void BeginCapture(Stream /*stream*/, rt::runtime::StreamCaptureMode /*mode*/) override {
    Fail(Error::Kind::kNotSupported,
         "ascend has no graphs: its attention takes sequence lengths from the host, so a replay "
         "would repeat those of the capture");
  }

 private:
  // ACL takes a stream or an event only while its device is current.
  rt::HandleOwners owners_;
};

}  // namespace

rt::DeviceRuntime& Runtime() {
  static auto* runtime = new AscendRuntime;
  return *runtime;
}

std::string SocName() {
  const char* name = aclrtGetSocName();
  return name == nullptr ? "" : name;
}

}  // namespace infini::ascend
