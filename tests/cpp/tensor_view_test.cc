#include <array>
#include <random>

#include "runtime/views.h"
#include "support.h"

namespace infini::test {
namespace {

using rt::DataType;
using rt::Device;
using rt::TensorView;
using Shape = TensorView::Shape;
using Strides = TensorView::Strides;

TEST(SmallVector, BehavesAsAVectorOnBothSidesOfItsInlineCapacity) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  Strides ours;
  std::vector<std::ptrdiff_t> model;
  for (int step = 0; step < 2000; ++step) {
    const std::size_t at = random() % (model.size() + 1);
    const auto edit = [&, choice = random() % 5, size = random() % 12](auto& values) {
      if (choice == 0) values.push_back(step);
      if (choice == 1) values.insert(values.begin() + at, step);
      if (choice == 2 && at < values.size()) values.erase(values.begin() + at);
      if (choice == 3) values.resize(size, step);
      if (choice == 4 && !values.empty()) values.pop_back();
    };
    edit(ours);
    edit(model);
    Strides copy(random() % 9);
    copy = ours;
    ASSERT_EQ(std::vector<std::ptrdiff_t>(copy.begin(), copy.end()), model);
    if (step % 3 == 0) ours = Strides(model);
    if (step % 3 == 1) ours = std::move(copy);
  }
}

class Views : public testing::Test {
 protected:
  testing::AssertionResult Is(const std::optional<TensorView>& view, std::ptrdiff_t offset,
                              const Shape& shape, const Strides& strides) {
    if (!view) return testing::AssertionFailure() << "there is no view";
    const std::ptrdiff_t found = static_cast<float*>(view->data()) - data_.data();
    return testing::AssertionResult(found == offset && view->shape() == shape &&
                                    view->strides() == strides)
           << view->ToString() << " at " << found;
  }

  std::array<float, 24> data_{};
  const TensorView tensor_{data_.data(), {2, 3, 4}};
};

TEST_F(Views, DefaultToRowMajorFloat32OnTheCpu) {
  EXPECT_EQ(tensor_.ToString(),
            "Tensor(shape=[2, 3, 4], strides=[12, 4, 1], dtype=float32, device=cpu:0)");
  EXPECT_EQ(tensor_.numel(), 24);
  EXPECT_EQ(tensor_.size(-1), 4);
  EXPECT_EQ(tensor_.stride(-3), 12);
  EXPECT_EQ(TensorView(data_.data(), Shape{}).numel(), 1);
  const Device npu(Device::Type::kAscend, 1);
  EXPECT_EQ(TensorView(nullptr, std::vector<int>{2}, npu).device(), npu);
  EXPECT_EQ(TensorView(nullptr, {2}, DataType::kBFloat16).element_size(), 2);
}

TEST_F(Views, RefuseBadAxesIndicesAndStrides) {
  EXPECT_TRUE(Refuses("no axis 3", [&] { tensor_.size(3); }));
  EXPECT_TRUE(Refuses("no axis -4", [&] { tensor_.stride(-4); }));
  EXPECT_TRUE(Refuses("[-2, 2), but is 2", [&] { tensor_[2]; }));
  EXPECT_TRUE(Refuses("strides must have an entry for each axis",
                      [] { return TensorView(nullptr, {2, 2}, DataType::kInt8, Device(), {1}); }));
}

TEST_F(Views, KnowTheirLayout) {
  EXPECT_TRUE(tensor_.IsContiguous());
  EXPECT_FALSE(tensor_.T().IsContiguous());
  EXPECT_TRUE(rt::Narrow(tensor_.T(), 0, 0, 0).IsContiguous());
  EXPECT_TRUE(rt::Unsqueeze(tensor_, 1).IsContiguous());
  EXPECT_TRUE(rt::Expand(tensor_, {2, 2, 3, 4}).HasBroadcastDim());
  EXPECT_FALSE(rt::Expand(tensor_, {1, 2, 3, 4}).HasBroadcastDim());
}

TEST_F(Views, PointIntoTheSameMemory) {
  EXPECT_TRUE(Is(tensor_[-1][1], 16, {4}, {1}));
  EXPECT_TRUE(Is(tensor_[1].T(), 12, {4, 3}, {1, 4}));
  EXPECT_TRUE(Is(rt::Narrow(tensor_, -2, 1, 2), 4, {2, 2, 4}, {12, 4, 1}));
  EXPECT_TRUE(Is(rt::Select(tensor_, 1, 2), 8, {2, 4}, {12, 1}));
  EXPECT_TRUE(Is(rt::Transpose(tensor_, 0, -2), 0, {3, 2, 4}, {4, 12, 1}));
  EXPECT_TRUE(Is(rt::Unsqueeze(tensor_, -1), 0, {2, 3, 4, 1}, {12, 4, 1, 1}));
  EXPECT_TRUE(Is(rt::SplitAxis(tensor_, -1, 2, 2), 0, {2, 3, 2, 2}, {12, 4, 2, 1}));
  EXPECT_TRUE(Is(rt::Expand(rt::Narrow(tensor_, 1, 1, 1), {2, 5, 4}), 4, {2, 5, 4}, {12, 0, 1}));
  EXPECT_EQ(rt::OffsetOf(tensor_.T(), 5, 2), 9);
}

TEST_F(Views, AreMatricesOnlyWithEvenlySpacedRows) {
  EXPECT_TRUE(Is(rt::AsMatrix(rt::Narrow(tensor_, 2, 1, 2)), 1, {6, 2}, {4, 1}));
  EXPECT_TRUE(Is(rt::AsMatrix(rt::Narrow(tensor_, 1, 0, 1)), 0, {2, 4}, {12, 1}));
  EXPECT_FALSE(rt::AsMatrix(rt::Narrow(tensor_, 1, 0, 2)));
}

TEST(Shapes, BroadcastFromTheLastAxis) {
  EXPECT_EQ(rt::BroadcastShapes({3, 1}, {2, 1, 4}), (Shape{2, 3, 4}));
  EXPECT_EQ(rt::BroadcastShapes({0}, {2, 1}), (Shape{2, 0}));
  EXPECT_FALSE(rt::BroadcastShapes({3}, {2, 4}));
}

}  // namespace
}  // namespace infini::test
