// The stream adapter for Ascend, through torch_npu.
#include <torch_npu/csrc/aten/common/from_blob.h>
#include <torch_npu/csrc/core/npu/NPUGuard.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>

#include "backends/torch/borrowing.h"
#include "backends/torch/streams/adapter.h"
#include "runtime/call_device.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::aten {
namespace {

using c10_npu::NPUStream;

rt::DeviceRuntime& Runtime() { return rt::PlatformRuntime(rt::Device::Type::kAscend); }

// torch_npu reads every storage as a class of its own, which `at::from_blob` does not make. The
// result is a view of a flat tensor, since aclnn wants an aligned base and the whole span.
void Borrow(const Borrowing& request, rt::Launch& /*launch*/) {
  constexpr std::uintptr_t kBaseAlignment = 32;
  const auto item_size = static_cast<std::int64_t>(request.options.dtype().itemsize());
  const auto past_base = reinterpret_cast<std::uintptr_t>(request.data) % kBaseAlignment;
  const std::int64_t offset = static_cast<std::int64_t>(past_base) / item_size;
  std::int64_t span = offset + 1;
  for (std::size_t axis = 0; axis < request.sizes.size(); ++axis) {
    if (request.sizes[axis] == 0) {
      span = 0;
      break;
    }
    span += (request.sizes[axis] - 1) * request.strides[axis];
  }
  void* base = static_cast<std::byte*>(request.data) - offset * item_size;
  *request.result =
      at_npu::native::from_blob(base, {span}, request.options.device(), request.options);
  request.result->unsafeGetTensorImpl()->set_sizes_and_strides(request.sizes, request.strides,
                                                               offset);
}

// Making a tensor starts torch_npu, and asking for a stream does not. Starting takes Python's
// lock, so no lock of ours may be held.
void StartTorchNpu(c10::DeviceIndex index) {
  static std::atomic<bool> started = false;
  if (started) return;
  const c10::Device device(c10::kPrivateUse1, index);
  at_npu::native::from_blob(nullptr, {0}, device, c10::TensorOptions(device));
  started = true;
}

// torch_npu asks ACL for a thread's device once and trusts that answer ever after. It must hear the
// device that the thread goes back to, not the one that is current only for our call.
void IntroduceThread(c10::DeviceIndex index) {
  thread_local bool introduced = false;
  if (introduced) return;
  const int callers = rt::CallDevice::OfCaller();
  const int device = callers < 0 ? index : callers;
  const rt::DeviceGuard guard(Runtime(), device);
  c10::impl::getDeviceGuardImpl(c10::kPrivateUse1)->getDevice();
  StartTorchNpu(static_cast<c10::DeviceIndex>(device));
  introduced = true;
}

// Null is the default stream. torch_npu's own streams stay its own, since it cannot synchronise an
// external one.
std::optional<NPUStream> OwnStream(aclrtStream handle, c10::DeviceIndex index) {
  if (handle == nullptr) return c10_npu::getDefaultNPUStream(index);
  for (const NPUStream& own :
       {c10_npu::getCurrentNPUStream(index), c10_npu::getDefaultNPUStream(index)}) {
    if (own.stream(/*need_empty=*/false) == handle) return own;
  }
  return std::nullopt;
}

// ATen's launches wait in a queue on the host, where a direct launch would overtake them. Asking
// one of torch_npu's own streams for its handle empties that queue, on the current device.
void DrainHostQueue(const NPUStream& own) {
  if (own.stream() == nullptr) Fail(Error::Kind::kRuntime, "torch_npu's task queue has failed");
}

// Makes later work on `waiting` follow what `awaited` has now. Both are of the current device.
void Order(aclrtStream awaited, aclrtStream waiting) {
  static auto* mutex = new std::mutex;
  static auto* events = new std::map<int, rt::DeviceRuntime::Event>;
  rt::DeviceRuntime& runtime = Runtime();
  const std::scoped_lock lock(*mutex);
  auto& event = (*events)[runtime.CurrentDevice()];
  if (event == nullptr) event = runtime.CreateEvent(0);
  runtime.RecordEvent(event, awaited);
  runtime.WaitEvent(waiting, event);
}

// Runs `last` after a failure too. The first error is the one that is thrown.
void RunBoth(const Work& first, const Work& last) {
  std::exception_ptr failure;
  for (const Work& step : {first, last}) {
    try {
      step();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void RunOnStream(const Work& work, aclrtStream handle, c10::DeviceIndex index) {
  IntroduceThread(index);
  // torch_npu makes a device's streams when it is first asked for one with that device current.
  const c10_npu::NPUGuard device_guard(index);
  const std::optional<NPUStream> own = OwnStream(handle, index);
  const NPUStream stream = own ? *own : c10_npu::getStreamFromExternal(handle, index);
  const c10_npu::NPUStreamGuard stream_guard(stream.unwrap());

  // Our other launches take null as ACL's default stream, which is not ordered with torch_npu's.
  if (handle == nullptr) Order(nullptr, stream.stream(/*need_empty=*/false));
  RunBoth(work, [&] {
    DrainHostQueue(own ? *own : c10_npu::getDefaultNPUStream(index));
    if (handle == nullptr) Order(stream.stream(/*need_empty=*/false), nullptr);
  });
}

void Run(const Work& work, rt::Launch& launch) {
  // torch_npu's guards go back to the device that it remembers, which need not be ACL's.
  const int device = Runtime().CurrentDevice();
  RunBoth([&] { RunOnStream(work, launch.stream(), DeviceIndexOf(launch)); },
          [&] {
            if (Runtime().CurrentDevice() != device) Runtime().SetDevice(device);
          });
}

}  // namespace
}  // namespace infini::aten

INFINI_BACKEND((infini::aten::OfferAdapter<infini::aten::Run, infini::aten::Borrow>));
