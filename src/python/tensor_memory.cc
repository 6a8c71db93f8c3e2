// Allocating tensors, and copying them between devices.
#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>

#include "infini/ops.h"
#include "python/gil.h"
#include "python/tensor.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::python {
namespace {

bool IsCpu(rt::Device device) { return device.type() == rt::Device::Type::kCpu; }

class Allocation {
 public:
  Allocation(rt::Device device, std::size_t size) : device_(device) {
    rt::DeviceRuntime& runtime = rt::PlatformRuntime(device.type());
    const rt::DeviceGuard guard(runtime, device.index());
    data_ = runtime.Allocate(size);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ~Allocation() {
    try {
      rt::DeviceRuntime& runtime = rt::PlatformRuntime(device_.type());
      const rt::DeviceGuard guard(runtime, device_.index());
      runtime.Free(data_);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device fails the next call instead.
    }
  }

  void* data() const { return data_; }

 private:
  rt::Device device_;
  void* data_;
};

// Empty axes count as 1 towards the limit, so that strides cannot overflow either.
std::size_t BytesOf(const rt::TensorView::Shape& shape, rt::DataType dtype) {
  auto bytes = static_cast<std::ptrdiff_t>(rt::ElementSize(dtype));
  bool empty = false;
  for (const std::size_t extent : shape) {
    empty |= extent == 0;
    if (__builtin_mul_overflow(bytes, std::max<std::size_t>(extent, 1), &bytes)) {
      FailValue("shape must span fewer than 2^63 bytes, but is ", shape);
    }
  }
  return empty ? 0 : static_cast<std::size_t>(bytes);
}

// Both are contiguous and of one dtype, and they are on one device unless one is on the CPU.
void CopyBytes(const rt::TensorView& from, const rt::TensorView& to) {
  using namespace rt::runtime;
  const bool from_host = IsCpu(from.device());
  const bool to_host = IsCpu(to.device());
  const MemcpyKind upload = to_host ? kMemcpyHostToHost : kMemcpyHostToDevice;
  const MemcpyKind download = to_host ? kMemcpyDeviceToHost : kMemcpyDeviceToDevice;
  const rt::Device device = from_host ? to.device() : from.device();
  const ReleasedGil released;
  rt::DeviceRuntime& runtime = rt::PlatformRuntime(device.type());
  const rt::DeviceGuard guard(runtime, device.index());
  runtime.Copy(to.data(), from.data(), to.numel() * to.element_size(),
               from_host ? upload : download);
}

void Convert(const rt::TensorView& from, const rt::TensorView& to) {
  const ReleasedGil released;
  ops::Copy::Call(from, false, to);
}

}  // namespace

void CheckDevice(rt::Device device) {
  const int count = rt::PlatformRuntime(device.type()).DeviceCount();
  if (count == 0) FailValue("there is no ", device.type(), " device; `infini doctor` says more");
  if (!IsCpu(device) && device.index() >= count) {
    FailValue("device must have an index below ", count, ", the device count, but is ", device);
  }
}

void Synchronize(rt::Device device) {
  if (IsCpu(device)) return;
  CheckDevice(device);
  const ReleasedGil released;
  rt::DeviceRuntime& runtime = rt::PlatformRuntime(device.type());
  const rt::DeviceGuard guard(runtime, device.index());
  runtime.Synchronize();
}

Tensor EmptyTensor(const rt::TensorView::Shape& shape, rt::DataType dtype, rt::Device device) {
  CheckDevice(device);
  // Some DLPack consumers refuse a null address, even with no elements.
  auto memory =
      std::make_unique<Allocation>(device, std::max<std::size_t>(BytesOf(shape, dtype), 1));
  const rt::TensorView view(memory->data(), shape, dtype, device);
  const auto free = [](void* pointer) noexcept { delete static_cast<Allocation*>(pointer); };
  return {view, Access::kWritable, nb::capsule(memory.release(), free)};
}

// NOLINTNEXTLINE(misc-no-recursion): each step leaves one difference fewer.
Tensor CopyTensor(const Tensor& source, rt::DataType dtype, rt::Device device) {
  const rt::TensorView& from = source.view;
  Tensor copy = EmptyTensor(from.shape(), dtype, device);
  if (from.numel() == 0) return copy;
  // Work on any stream may still be writing the source.
  Synchronize(from.device());
  const bool same_memory = from.device() == device || (IsCpu(from.device()) && IsCpu(device));
  const bool same_bytes = from.IsContiguous() && from.dtype() == dtype;
  const bool direct = same_memory || IsCpu(from.device()) || IsCpu(device);
  if (same_bytes && direct) {
    CopyBytes(from, copy.view);
  } else if (same_memory) {
    Convert(from, copy.view);
  } else {
    const Tensor packed = same_bytes ? source : CopyTensor(source, dtype, from.device());
    CopyBytes((direct ? packed : CopyTensor(packed, dtype, rt::Device())).view, copy.view);
  }
  Synchronize(device);
  return copy;
}

}  // namespace infini::python
