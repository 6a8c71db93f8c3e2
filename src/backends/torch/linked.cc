#include "backends/torch/linked.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <array>
#include <atomic>
#include <new>
#include <string_view>

#include "backends/torch/borrowing.h"
#include "backends/torch/parts.h"
#include "runtime/aten_backend.h"
#include "runtime/fail.h"
#include "runtime/platforms.h"
#include "runtime/registry.h"
#include "runtime/views.h"

namespace infini::aten {
namespace {

using Kind = Error::Kind;

// The kernels of a platform's adapter, once it is loaded.
struct Adapter {
  std::atomic<decltype(rt::Kernel::run)> run;
  std::atomic<decltype(rt::Kernel::run)> borrow;
};

Adapter& AdapterOf(rt::Device::Type type) {
  static std::array<Adapter, rt::kPlatformCount> adapters{};
  return adapters[static_cast<std::size_t>(type)];
}

void RunThroughAdapter(rt::Launch& launch, const Work& work) {
  const rt::Device::Type type = launch.device().type();
  Adapter& adapter = AdapterOf(type);
  if (adapter.run.load() == nullptr) {
    rt::Backend library;
    rt::LoadBackendLibrary(rt::AtenAdapterFile(type), library);
    // PyTorch sets a device type up on its first allocation, which a borrowed tensor is not.
    const auto allocate = [&] { at::empty({0}, ToAten(launch.device())); };
    const Work set_up = allocate;
    library.kernels.front().run(&set_up, launch);
    if (library.kernels.size() > 1) adapter.borrow = library.kernels.back().run;
    adapter.run = library.kernels.front().run;
  }
  adapter.run.load()(&work, launch);
}

// ATen has a class for few of its errors. Most are plain, and mostly about an argument.
Kind KindOf(const c10::Error& error, std::string_view message) {
  const auto says = [&](std::string_view words) { return message.find(words) != message.npos; };
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) || says("can't allocate memory")) {
    return Kind::kOutOfMemory;
  }
  if (dynamic_cast<const c10::NotImplementedError*>(&error) || says("not implemented for")) {
    return Kind::kNotSupported;
  }
  if (dynamic_cast<const c10::TypeError*>(&error) || says("dtype") || says("scalar type") ||
      says("can't be cast to")) {
    return Kind::kInvalidType;
  }
  if (says("INTERNAL ASSERT") || says("CUDA error") || says("HIP error") || says("MUSA error") ||
      says("_STATUS_") || says("CNRT error") || says("CNNL error") || says("NPU function error") ||
      says("call acl api failed")) {
    return Kind::kRuntime;
  }
  return Kind::kInvalidValue;
}

[[noreturn]] void Translate(const c10::Error& error) {
  std::string_view message = error.msg();
  // The dispatcher goes on for pages about the kernels that it does have.
  message = message.substr(0, message.find(" This could be because the operator"));
  message = message.substr(0, message.find("\nException raised from"));
  Fail(KindOf(error, message), message);
}

// The same memory with every stride positive, and the axes that this reverses.
struct Ascending {
  at::Tensor tensor;
  at::DimVector reversed;
};

// PyTorch 2.11 cannot flip the wider unsigned types.
at::Tensor Flipped(const at::Tensor& x, at::IntArrayRef axes) {
  if (!c10::isBarebonesUnsignedType(x.scalar_type())) return x.flip(axes);
  const auto size = x.element_size();
  const at::ScalarType bits = size == 2 ? at::kShort : size == 4 ? at::kInt : at::kLong;
  return x.view(bits).flip(axes).view(x.scalar_type());
}

Ascending AscendingView(const rt::TensorView& view) {
  Ascending result;
  const at::DimVector sizes(view.shape().begin(), view.shape().end());
  at::DimVector strides(view.strides().begin(), view.strides().end());
  std::int64_t offset = 0;
  for (std::int64_t axis = 0; axis < rt::Rank(view); ++axis) {
    if (strides[axis] >= 0) continue;
    strides[axis] = -strides[axis];
    if (sizes[axis] < 2 || view.numel() == 0) continue;
    offset -= (sizes[axis] - 1) * strides[axis];
    result.reversed.push_back(axis);
  }
  const at::Device device = ToAten(view.device());
  const auto options = at::TensorOptions(ToAten(view.dtype())).device(device);
  void* data = rt::Address(view, offset);
  if (const auto borrow = AdapterOf(view.device().type()).borrow.load()) {
    const Borrowing request{data, sizes, strides, options, &result.tensor};
    rt::Launch launch(view.device(), nullptr);
    borrow(&request, launch);
    return result;
  }
  result.tensor = at::for_blob(data, sizes)
                      .strides(strides)
                      .options(options)
                      .target_device(device)
                      .make_tensor();
  return result;
}

void Initialize(rt::Backend& backend) {
  AddNativeKernels(backend);
  AddGeneratedKernels(backend);
}

}  // namespace

void Run(rt::Launch& launch, const Work& work) {
  try {
    const c10::AutoGradMode no_gradients(false);
    const c10::impl::ForceDispatchKeyGuard plain_dispatch(
        c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
        c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    if (launch.device().type() == rt::Device::Type::kCpu) {
      work();
    } else {
      RunThroughAdapter(launch, work);
    }
  } catch (const Error&) {
    throw;
  } catch (const c10::Error& error) {
    Translate(error);
  } catch (const std::bad_alloc&) {
    Fail(Kind::kOutOfMemory, "ATen ran out of memory");
  } catch (const std::exception& error) {
    Fail(Kind::kRuntime, error.what());
  }
}

at::ScalarType ToAten(rt::DataType dtype) {
  // In the order of `DataType`.
  static constexpr std::array kTypes = {
      at::kChar,   at::kShort, at::kInt,      at::kLong,  at::kByte,   at::kUInt16, at::kUInt32,
      at::kUInt64, at::kHalf,  at::kBFloat16, at::kFloat, at::kDouble, at::kBool};
  static_assert(kTypes.size() == static_cast<std::size_t>(rt::DataType::kBool) + 1);
  return kTypes.at(static_cast<std::size_t>(dtype));
}

at::Device ToAten(const rt::Device& device) {
  if (device.type() == rt::Device::Type::kCpu) return at::kCPU;
  const bool is_cuda = rt::kPlatforms.at(static_cast<std::size_t>(device.type())).torch == "cuda";
  return {is_cuda ? at::kCUDA : at::kPrivateUse1, static_cast<at::DeviceIndex>(device.index())};
}

at::Tensor ToAten(const rt::TensorView& tensor) {
  const Ascending view = AscendingView(tensor);
  return view.reversed.empty() ? view.tensor : Flipped(view.tensor, view.reversed);
}

void Store(const rt::TensorView& out, const at::Tensor& value) {
  const auto [target, reversed] = AscendingView(out);
  if (!reversed.empty()) {
    target.copy_(Flipped(value.expand_as(target), reversed));
  } else if (value.const_data_ptr() != target.const_data_ptr() || value.dtype() != target.dtype() ||
             value.sizes() != target.sizes() || value.strides() != target.strides()) {
    target.copy_(value);
  }
}

}  // namespace infini::aten

INFINI_BACKEND(infini::aten::Initialize);
