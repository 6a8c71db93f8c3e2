#include "ops/overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "runtime/views.h"

namespace infini::test {
namespace {

using ops::DataType;
using ops::Tensor;
using ops::detail::Overlaps;
using ops::detail::OverlapsItself;

class Overlap : public testing::Test {
 protected:
  // Of any rank up to 3, with negative, zero and interleaving strides, and sometimes empty.
  Tensor RandomView() {
    constexpr std::array kDtypes = {DataType::kInt8, DataType::kFloat16, DataType::kFloat32};
    const DataType dtype = kDtypes[random_() % kDtypes.size()];
    Tensor::Shape shape(random_() % 4);
    Tensor::Strides strides(shape.size());
    for (auto& extent : shape) extent = random_() % 20 == 0 ? 0 : 1 + random_() % 4;
    for (auto& stride : strides) stride = static_cast<int>(random_() % 19) - 9;
    char* origin = &memory_[memory_.size() / 2 + random_() % 8 * rt::ElementSize(dtype)];
    return {origin, shape, dtype, ops::Device(), strides};
  }

  // The address of every byte of every element, sorted.
  static std::vector<char*> BytesOf(const Tensor& tensor) {
    std::vector<char*> bytes;
    for (std::int64_t index = 0; index < rt::Count(tensor); ++index) {
      char* element = rt::Address(tensor, rt::OffsetOf(tensor, index, rt::Rank(tensor)));
      for (std::size_t i = 0; i < tensor.element_size(); ++i) bytes.push_back(element + i);
    }
    std::sort(bytes.begin(), bytes.end());
    return bytes;
  }

  alignas(4) std::array<char, 1024> memory_{};
  std::mt19937 random_{3};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(Overlap, OfTwoTensorsAgreesWithBruteForce) {
  for (int attempt = 0; attempt < 10'000; ++attempt) {
    const Tensor a = RandomView();
    const Tensor b = RandomView();
    const std::vector<char*> bytes = BytesOf(a);
    const bool shared = std::ranges::any_of(BytesOf(b), [&](char* byte) {
      return std::binary_search(bytes.begin(), bytes.end(), byte);
    });
    ASSERT_EQ(Overlaps(a, b), shared) << a.ToString() << " and " << b.ToString();
  }
}

TEST_F(Overlap, WithinOneTensorAgreesWithBruteForce) {
  for (int attempt = 0; attempt < 10'000; ++attempt) {
    const Tensor tensor = RandomView();
    const std::vector<char*> bytes = BytesOf(tensor);
    const bool repeated = std::adjacent_find(bytes.begin(), bytes.end()) != bytes.end();
    ASSERT_EQ(OverlapsItself(tensor), repeated) << tensor.ToString();
  }
}

TEST_F(Overlap, TellsThePartsOfALongFusedTensorApart) {
  const Tensor fused(memory_.data(), {1 << 22, 12, 64}, DataType::kInt8);
  const Tensor query = rt::Narrow(fused, 1, 0, 8);
  EXPECT_FALSE(Overlaps(query, rt::Narrow(fused, 1, 8, 2)));
  EXPECT_TRUE(Overlaps(query, rt::Narrow(fused, 1, 7, 2)));
  EXPECT_FALSE(OverlapsItself(query.T()));
}

}  // namespace
}  // namespace infini::test
