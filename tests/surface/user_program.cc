// A program that follows the manual. An edit that it needs in order to pass is a break.
#include <infini/ops.h>
#include <infini/rt.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#define EXPECT(...) Expect((__VA_ARGS__), #__VA_ARGS__)

namespace {

namespace ops = infini::ops;
namespace rt = infini::rt;
namespace runtime = infini::rt::runtime;
using ops::DataType;
using ops::Device;
using ops::Tensor;
using Floats = std::vector<float>;

static_assert(std::is_same_v<Tensor, rt::TensorView>);
static_assert(std::is_base_of_v<std::runtime_error, infini::Error>);

void Expect(bool holds, const char* text) {
  if (holds) return;
  std::fprintf(stderr, "false: %s\n", text);
  std::exit(1);
}

// A framework's own tensor type.
struct Matrix {
  using Shape = std::vector<std::int64_t>;

  static Matrix Empty(const Shape& shape, DataType /*dtype*/, Device /*device*/) {
    return {shape, Floats(shape[0] * shape[1])};
  }

  const float* data() const { return values.data(); }
  const Shape& shape() const { return extents; }
  Shape strides() const { return {extents[1], 1}; }
  DataType dtype() const { return DataType::kFloat32; }
  Device device() const { return Device::Type::kCpu; }

  Shape extents;
  Floats values;
};

void UseDevices() {
  const Device device{Device::TypeFromString("npu"), 1};
  EXPECT(device.type() == Device::Type::kAscend && device.index() == 1);
  EXPECT(device != Device() && Device() == Device{Device::Type::kCpu});
  EXPECT(device.ToString() == "ascend:1" && Device::StringFromType(device.type()) == "ascend");
  EXPECT(rt::StringFromDataType(rt::DataTypeFromString("bfloat16")) == "bfloat16");
  static_assert(rt::ElementSize(DataType::kBFloat16) == 2);
  const rt::Capabilities cpu = rt::GetCapabilities(Device::Type::kCpu);
  EXPECT(!cpu.dtypes.empty() && cpu.kv_block_size > 0 && !cpu.graphs);
  rt::set_num_threads(1);
  EXPECT(rt::num_threads() == 1);
}

void UseShapes() {
  Tensor::Shape shape(2, 3);
  shape.reserve(8);
  shape.push_back(4);
  shape.insert(shape.begin(), 1);
  shape.erase(shape.begin() + 1);
  EXPECT(shape == Tensor::Shape{1, 3, 4} && shape != Tensor::Shape());
  shape.resize(5, 2);
  shape.pop_back();
  EXPECT(shape.size() == 4 && shape.front() == 1 && shape.back() == 2 && shape[1] == 3);
  const std::vector<Tensor::Size> copy = shape;
  EXPECT(Tensor::Shape(copy) == Tensor::Shape(shape.data(), shape.data() + 4));
  shape.assign(copy.begin() + 1, copy.end());
  EXPECT(shape.end() - shape.begin() == 3);
  shape.clear();
  EXPECT(shape.empty());
}

void UseTensors() {
  float data[6] = {};
  const Device cpu;
  const std::vector<std::int64_t> shape = {2, 3};
  const Tensor::Strides strides = {3, 1};
  for (const Tensor& tensor :
       {Tensor(data, {2, 3}), Tensor(data, shape, DataType::kFloat32), Tensor(data, shape, cpu),
        Tensor(data, shape, Device::Type::kCpu), Tensor(data, shape, DataType::kFloat32, cpu),
        Tensor(data, shape, DataType::kFloat32, cpu, strides),
        Tensor(data, {2, 3}, DataType::kFloat32, cpu, {3, 1})}) {
    EXPECT(tensor.data() == data && tensor.dtype() == DataType::kFloat32 && tensor.device() == cpu);
    EXPECT(tensor.shape() == Tensor::Shape{2, 3} && tensor.strides() == strides);
    EXPECT(tensor.ndim() == 2 && tensor.numel() == 6 && tensor.element_size() == 4);
    EXPECT(tensor.size(-1) == 3 && tensor.stride(-2) == 3 && tensor[1].data() == data + 3);
    EXPECT(tensor.IsContiguous() && !tensor.T().IsContiguous() && !tensor.HasBroadcastDim());
    EXPECT(!tensor.ToString().empty());
  }
}

void UseRuntime() {
  using Cpu = rt::Runtime<Device::Type::kCpu>;
  rt::set_runtime_device_type(Cpu::kDeviceType);
  EXPECT(rt::runtime_device_type() == Device::Type::kCpu);
  void* memory = nullptr;
  Cpu::Stream stream{};
  runtime::Event event{};
  std::int32_t value = 0;
  EXPECT(Cpu::Malloc(&memory, 4) == Cpu::kSuccess);
  EXPECT(Cpu::StreamCreate(&stream) == runtime::kSuccess && !runtime::EventCreate(&event));
  EXPECT(!runtime::MemsetAsync(memory, 1, 4, stream) && !runtime::EventRecord(event, stream));
  EXPECT(!runtime::StreamWaitEvent(nullptr, event, 0));
  EXPECT(!Cpu::Memcpy(&value, memory, 4, Cpu::kMemcpyDeviceToHost) && value == 0x01010101);
  EXPECT(!runtime::EventDestroy(event) && !runtime::StreamDestroy(stream) && !Cpu::Free(memory));
  EXPECT(runtime::GetDevice(nullptr) == runtime::kErrorInvalidValue);
  EXPECT(*runtime::GetLastErrorMessage() != 0);
}

void UseOperators() {
  const Matrix a = {{2, 2}, {1, 2, 3, 4}};
  Matrix out = ops::Add::Call(a, a);
  EXPECT(out.values == Floats{2, 4, 6, 8});
  ops::Add::Call(a, a, 2, out);
  EXPECT(out.values == ops::Add::Call(a, a, 2.0).values && out.values[0] == 3);
  ops::Gemm::Call(a, a, std::nullopt, 2.0F, std::nullopt, true, 0, out);
  EXPECT(out.values == Floats{20, 28, 28, 40});
  ops::Linear::Call(a, a, std::nullopt, out);
  EXPECT(out.values == Floats{5, 11, 11, 25});
  ops::Cat::Call({Tensor(a)[1], Tensor(a)[0]}, 0, Tensor(out.values.data(), {4}));
  EXPECT(out.values == Floats{3, 4, 1, 2});
  ops::Fill::Call(out, 0, out);
  ops::Gelu::Call(out, "tanh", out);
  EXPECT(out.values == Floats(4));

  ops::Handle handle;
  handle.set_stream(nullptr);
  handle.set_workspace(nullptr);
  handle.set_workspace_size_in_bytes(0);
  ops::Config config;
  EXPECT(config.implementation_index() == 0 && !config.has_implementation_index());
  config.set_implementation_index(ops::Mul::active_implementation_indices(Device::Type::kCpu)[0]);
  ops::Mul::Call(handle, config, a, a, out);
  const std::unique_ptr<ops::Mul> plan = ops::Mul::Make(config, a, out, out);
  ops::Mul::clear_cache();
  (*plan)(handle, a, out, out);
  (*ops::Mul::Make(a, out, out))(a, out, out);
  EXPECT(out.values == Floats{1, 16, 81, 256} && plan->workspace_size_in_bytes() == 0);

  std::optional<infini::Error::Kind> refusal;
  try {
    ops::Mul::Call(a, a, Tensor(out)[0]);
  } catch (const infini::Error& error) {
    refusal = error.kind();
  }
  EXPECT(refusal == infini::Error::Kind::kInvalidValue);
}

}  // namespace

int main() try {
  UseDevices();
  UseShapes();
  UseTensors();
  UseRuntime();
  UseOperators();
} catch (const std::exception& error) {
  Expect(false, error.what());
}
