// A stand-in for libtorch_npu: a PrivateUse1 backend with a few float32 kernels on aclnn. Like the
// real one, it remembers each thread's device, makes its own default streams, refuses a null
// external stream, and holds launches in a queue on the host. Here only a drain moves that queue.
// It serves one thread at a time.
#include <acl/acl.h>
#include <aclnnop/aclnn_abs.h>
#include <aclnnop/aclnn_copy.h>
#include <aclnnop/aclnn_tril.h>
#include <aclnnop/aclnn_triu.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>
#include <torch_npu/csrc/aten/common/from_blob.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

// For the tests to set.
extern "C" {
bool stand_in_skips_drains = false;
bool stand_in_throws_after_queueing = false;
bool stand_in_fails_tasks = false;
}

namespace {

using c10_npu::NPUStream;

struct DeviceState {
  aclrtStream default_stream = nullptr;
  std::vector<std::function<bool()>> host_queue;
};

// A stream's id is 0 for the default one, and else its handle.
constexpr c10::StreamId kDefaultId = 0;

std::map<int, DeviceState> devices;
bool started = false;
thread_local int remembered_device = -1;
thread_local std::map<int, c10::StreamId> current_streams;

void Check(int status) { TORCH_CHECK(status == 0, "NPU function error: ", status); }

c10::Device Npu(int index) { return {c10::kPrivateUse1, static_cast<c10::DeviceIndex>(index)}; }
c10::Stream StreamOf(int index, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, Npu(index), id);
}

int CurrentDevice() {
  if (remembered_device < 0) Check(aclrtGetDevice(&remembered_device));
  return remembered_device;
}

void SetDevice(int index) {
  if (std::exchange(remembered_device, index) != index) Check(aclrtSetDevice(index));
}

DeviceState& StateOfCurrentDevice() {
  TORCH_CHECK(started, "torch_npu has not been started");
  DeviceState& state = devices[CurrentDevice()];
  if (state.default_stream == nullptr) Check(aclrtCreateStream(&state.default_stream));
  return state;
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kPrivateUse1; }
  c10::Device getDevice() const override { return Npu(CurrentDevice()); }
  void setDevice(c10::Device device) const override { SetDevice(device.index()); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { setDevice(device); }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  c10::Stream getStream(c10::Device device) const override {
    return StreamOf(device.index(), current_streams[device.index()]);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::DeviceIndex index = stream.device_index();
    return StreamOf(index, std::exchange(current_streams[index], stream.id()));
  }
  c10::DeviceIndex deviceCount() const noexcept override { return 2; }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct NpuStorage : c10::StorageImpl {
  using StorageImpl::StorageImpl;
};

std::shared_ptr<aclTensor> Describe(const at::Tensor& x) {
  const c10::StorageImpl* storage = x.storage().unsafeGetStorageImpl();
  TORCH_CHECK(dynamic_cast<const NpuStorage*>(storage), "the storage is not torch_npu's");
  TORCH_CHECK_NOT_IMPLEMENTED(x.scalar_type() == at::kFloat, "the stand-in has only float32");
  const auto span = static_cast<std::int64_t>(storage->nbytes() / sizeof(float));
  return {aclCreateTensor(x.sizes().data(), x.dim(), ACL_FLOAT, x.strides().data(),
                          x.storage_offset(), ACL_FORMAT_ND, &span, 1, storage->data_ptr().get()),
          aclDestroyTensor};
}

// Never freed, since queued work may still use it.
void* Allocate(std::size_t size) {
  void* data = nullptr;
  if (size != 0) Check(aclrtMalloc(&data, size, ACL_MEM_MALLOC_HUGE_FIRST));
  return data;
}

// `plan` is the first phase of an aclnn operator, given the input, the output and its results.
template <typename Plan>
at::Tensor& Enqueue(const at::Tensor& input, at::Tensor& out, Plan plan, decltype(aclnnAbs)* run) {
  aclrtStream stream = c10_npu::getCurrentNPUStream(out.device().index()).stream(false);
  StateOfCurrentDevice().host_queue.emplace_back([=, x = Describe(input), y = Describe(out)] {
    std::uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    return !stand_in_fails_tasks && plan(x.get(), y.get(), &size, &executor) == 0 &&
           run(Allocate(size), size, executor, stream) == 0;
  });
  TORCH_CHECK(!stand_in_throws_after_queueing, "NPU function error: the device is on fire");
  return out;
}

at::Tensor Empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> /*format*/) {
  const auto options = at::TensorOptions().dtype(dtype).device(device);
  const c10::DeviceGuard guard(options.device());
  void* data = Allocate(c10::multiply_integers(sizes) * options.dtype().itemsize());
  return at_npu::native::from_blob(data, sizes, device, options);
}

at::Tensor& Abs(const at::Tensor& input, at::Tensor& out) {
  return Enqueue(input, out, aclnnAbsGetWorkspaceSize, aclnnAbs);
}

at::Tensor& Copy(at::Tensor& out, const at::Tensor& input, bool /*non_blocking*/) {
  const auto plan = [](auto* x, auto* y, auto... results) {
    return aclnnInplaceCopyGetWorkspaceSize(y, x, results...);
  };
  return Enqueue(input, out, plan, aclnnInplaceCopy);
}

template <auto kPlan, auto kRun>
at::Tensor Triangle(const at::Tensor& input, std::int64_t diagonal) {
  at::Tensor out = Empty(input.sizes(), input.scalar_type(), {}, input.device(), {}, {});
  const auto plan = [=](auto* x, auto*... rest) { return kPlan(x, diagonal, rest...); };
  return Enqueue(input, out, plan, kRun);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", Empty);
  library.impl("copy_", Copy);
  library.impl("abs.out", Abs);
  library.impl("tril", Triangle<aclnnTrilGetWorkspaceSize, aclnnTril>);
  library.impl("triu", Triangle<aclnnTriuGetWorkspaceSize, aclnnTriu>);
}

}  // namespace

at::Tensor at_npu::native::from_blob(void* data, at::IntArrayRef sizes,
                                     std::optional<c10::Device> device,
                                     const at::TensorOptions& options) {
  started = true;
  const std::size_t size = c10::multiply_integers(sizes) * options.dtype().itemsize();
  c10::Storage storage(c10::make_intrusive<NpuStorage>(
      c10::StorageImpl::use_byte_size_t(), static_cast<std::int64_t>(size),
      c10::DataPtr(data, device.value_or(options.device())), nullptr, false));
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), options.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return tensor;
}

namespace c10_npu {

aclrtStream NPUStream::stream(bool need_empty) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (stream_.id() != kDefaultId) return reinterpret_cast<aclrtStream>(stream_.id());
  bool succeeded = true;
  if (need_empty && !stand_in_skips_drains) {
    for (const auto& task : std::exchange(StateOfCurrentDevice().host_queue, {})) {
      succeeded = succeeded && task();
    }
  }
  return succeeded ? devices[stream_.device_index()].default_stream : nullptr;
}

NPUStream getDefaultNPUStream(c10::DeviceIndex index) {
  StateOfCurrentDevice();
  return NPUStream(StreamOf(index, kDefaultId));
}

NPUStream getCurrentNPUStream(c10::DeviceIndex index) {
  StateOfCurrentDevice();
  return NPUStream(Guard().getStream(Npu(index)));
}

NPUStream getStreamFromExternal(aclrtStream stream, c10::DeviceIndex index) {
  TORCH_CHECK(stream != nullptr, "an external stream cannot be null");
  return NPUStream(StreamOf(index, reinterpret_cast<c10::StreamId>(stream)));
}

}  // namespace c10_npu

// What a PyTorch program does and sees.
extern "C" {
void StandInSetDevice(int index) { SetDevice(index); }
int StandInDevice() { return CurrentDevice(); }
void StandInSetStream(int index, c10::StreamId id) { current_streams[index] = id; }
c10::StreamId StandInStream(int index) { return current_streams[index]; }
aclrtStream StandInDefaultStream(int index) { return devices[index].default_stream; }
}
