// How operators are called from C++. Their arithmetic is tested from Python.
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

#include "infini/ops.h"
#include "support.h"

namespace infini::test {
namespace {

using ops::Add;
using ops::Config;
using ops::DataType;
using ops::Device;
using ops::Handle;
using ops::Tensor;
using Floats = std::vector<float>;

// An engine's own tensor type, which shares no container with ours.
class Owned {
 public:
  using Shape = std::vector<std::int64_t>;

  Owned(Shape shape, Floats values) : shape_(std::move(shape)), values_(std::move(values)) {}

  static Owned Empty(const Shape& shape, DataType dtype, Device device) {
    EXPECT_EQ(dtype, DataType::kFloat32);
    EXPECT_EQ(device, Device());
    return {shape, Floats(std::reduce(shape.begin(), shape.end(), 1L, std::multiplies()))};
  }

  const float* data() const { return values_.data(); }
  const Shape& shape() const { return shape_; }
  DataType dtype() const { return DataType::kFloat32; }
  Device device() const { return {}; }
  const Floats& values() const { return values_; }

  Shape strides() const {
    Shape strides(shape_.size());
    std::exclusive_scan(shape_.rbegin(), shape_.rend(), strides.rbegin(), 1L, std::multiplies());
    return strides;
  }

 private:
  Shape shape_;
  Floats values_;
};

Config Slot(std::size_t index) {
  Config config;
  config.set_implementation_index(index);
  return config;
}

class Operators : public testing::Test {
 protected:
  Owned a_{{2, 2}, {1, 2, 3, 4}};
  Owned b_{{2}, {10, 20}};
  Owned out_{{2, 2}, Floats(4)};
};

TEST_F(Operators, CallTakesViewsOrTheCallersTensors) {
  Add::Call(a_, b_, out_);
  EXPECT_EQ(out_.values(), (Floats{11, 22, 13, 24}));
  Add::Call(Tensor(a_).T(), Tensor(b_), 0.5, Tensor(out_));
  EXPECT_EQ(out_.values(), (Floats{6, 13, 7, 14}));
}

TEST_F(Operators, CallTakesAHandleAndASlot) {
  using Cpu = rt::Runtime<Device::Type::kCpu>;
  Cpu::Stream stream = nullptr;
  ASSERT_EQ(Cpu::StreamCreate(&stream), Cpu::kSuccess);
  std::array<char, 256> workspace{};
  Handle handle;
  handle.set_stream(stream);
  handle.set_workspace(workspace.data());
  handle.set_workspace_size_in_bytes(workspace.size());

  // An input that the output overlaps is first copied, into the workspace.
  Add::Call(handle, Slot(0), Tensor(a_).T(), b_, a_);
  EXPECT_EQ(Cpu::StreamSynchronize(stream), Cpu::kSuccess);
  EXPECT_EQ(a_.values(), (Floats{11, 23, 12, 24}));
  EXPECT_NE(workspace, (std::array<char, 256>{}));
  EXPECT_EQ(Cpu::StreamDestroy(stream), Cpu::kSuccess);
}

TEST_F(Operators, OptionalParametersAreOptionals) {
  ops::Linear::Call(a_, a_, std::nullopt, out_);
  EXPECT_EQ(out_.values(), (Floats{5, 11, 11, 25}));
  ops::Linear::Call(a_, a_, b_, out_);
  EXPECT_EQ(out_.values(), (Floats{15, 31, 21, 45}));
  ops::Gemm::Call(a_, a_, std::nullopt, 2.0F, std::nullopt, true, std::nullopt, out_);
  EXPECT_EQ(out_.values(), (Floats{20, 28, 28, 40}));
}

TEST_F(Operators, AnIntegerScalarLosesNoDigit) {
  constexpr std::int64_t kOdd = (std::int64_t{1} << 60) + 1;
  std::int64_t value = 1;
  const Tensor tensor(&value, {1}, DataType::kInt64);
  Add::Call(tensor, tensor, kOdd, tensor);
  EXPECT_EQ(value, kOdd + 1);
}

TEST_F(Operators, TheAllocatingFormReturnsTheCallersType) {
  const Owned sum = Add::Call(b_, a_);
  EXPECT_EQ(sum.shape(), (Owned::Shape{2, 2}));
  EXPECT_EQ(sum.values(), (Floats{11, 22, 13, 24}));
  EXPECT_EQ(ops::Gemm::Call(Owned({1, 2}, {1, 1}), a_).values(), (Floats{4, 6}));
  EXPECT_EQ(ops::SiluAndMul::Call(a_).shape(), (Owned::Shape{2, 1}));
  EXPECT_TRUE(Refuses("add: ", [&] { Add::Call(a_, Owned({3}, Floats(3))); }));
}

TEST_F(Operators, APlanRunsOnlyWhenCalledAndOnOtherTensorsToo) {
  const std::unique_ptr<Add> plan = Add::Make(a_, b_, out_);
  EXPECT_EQ(plan->workspace_size_in_bytes(), 0);
  EXPECT_EQ(out_.values(), Floats(4));
  (*plan)(a_, b_, out_);
  EXPECT_EQ(out_.values(), (Floats{11, 22, 13, 24}));
  Add::clear_cache();
  (*plan)(Handle(), out_, b_, a_);
  EXPECT_EQ(a_.values(), (Floats{21, 42, 23, 44}));
}

TEST_F(Operators, APlanNeedsNoMemoryButChecksItsArguments) {
  const Tensor shape_only(nullptr, {2, 2});
  const auto plan = Add::Make(Slot(0), shape_only, shape_only, shape_only);
  EXPECT_TRUE(Refuses("null data", [&] { (*plan)(a_, a_, shape_only); }));
  EXPECT_TRUE(Refuses("out", [&] { (*plan)(a_, a_, b_); }));
  EXPECT_TRUE(Refuses("out", [&] { Add::Make(a_, a_, b_); }));
  EXPECT_TRUE(Refuses("but is 31", [&] { Add::Make(Slot(31), a_, a_, out_); }));
}

TEST_F(Operators, ListTheirSlots) {
  const std::vector<std::size_t> slots = Add::active_implementation_indices(Device::Type::kCpu);
  EXPECT_EQ(slots.at(0), 0);
  EXPECT_TRUE(std::ranges::is_sorted(slots));
  EXPECT_TRUE(Add::active_implementation_indices(Device::Type::kMars).empty());
  EXPECT_EQ(Config().implementation_index(), 0);
}

TEST_F(Operators, AWrongCallThrowsAndWritesNothing) {
  void* data = Tensor(a_).data();
  const Tensor integers(data, {2, 2}, DataType::kInt32);
  const Tensor elsewhere(data, {2, 2}, Device(Device::Type::kMars));
  const Tensor broadcast(Tensor(out_).data(), {2, 2}, DataType::kFloat32, Device(), {0, 1});
  EXPECT_TRUE(Throws(Error::Kind::kInvalidType, "int32", [&] { Add::Call(a_, integers, out_); }));
  EXPECT_TRUE(Refuses("other must be on cpu:0", [&] { Add::Call(a_, elsewhere, out_); }));
  EXPECT_TRUE(Refuses("not built in", [&] { Add::Call(elsewhere, elsewhere, elsewhere); }));
  EXPECT_TRUE(Refuses("overlap", [&] { Add::Call(a_, b_, broadcast); }));
  EXPECT_TRUE(Refuses("implementation_index", [&] { Add::Call({}, Slot(31), a_, b_, out_); }));
  EXPECT_EQ(out_.values(), Floats(4));
}

}  // namespace
}  // namespace infini::test
