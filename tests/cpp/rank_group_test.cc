#include "llm/runner/rank_group.h"

#include <gtest/gtest.h>

#include <new>
#include <stdexcept>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

// Three ranks of a model whose weights are never read.
class RankGroupTest : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 6;

  RankGroupTest() {
    const WeightSpec matrix = {"weights", kSize, kSize};
    const NormSpec norm = {{"weights", kSize}};
    const BranchSpec branch = {norm, MlpSpec{{matrix}, {matrix}, {matrix}}};
    group_.Populate({matrix, {branch}, norm, matrix, 8}, {{"weights", {}}},
                    {DataType::kFloat32, DataType::kFloat32, Quantization::kNone});
    group_.RunApart([](Rank& rank, bool /*leads*/) { rank.head().Reserve(1, DataType::kFloat32); });
  }

  // A job that needs every rank.
  static void Gather(Rank& rank, bool /*leads*/) {
    Buffer memory;
    const Tensor hidden = memory.Hold({1, kSize}, DataType::kFloat32, rank.queue().device());
    rank.queue().Zero(hidden.data(), ByteCount(hidden));
    rank.head().Compute(hidden);
  }

  static void FailOrGather(Rank& rank, bool leads) {
    if (rank.queue().device().index() == 1) throw std::logic_error("the cause");
    Gather(rank, leads);
  }

  RankGroup group_{kHost, {3}};
};

TEST_F(RankGroupTest, AFailingRankReleasesTheOthersAndItsErrorIsTheOneReported) {
  EXPECT_NO_THROW(group_.RunTogether(Gather));
  EXPECT_THROW(group_.RunTogether(FailOrGather), std::logic_error);
  EXPECT_THROW(group_.RunTogether(Gather), Error);
}

TEST_F(RankGroupTest, AFailureOutsideCollectivesLeavesTheRanksUsable) {
  const auto fail_in_one = [](Rank& /*rank*/, bool leads) {
    if (leads) throw std::bad_alloc();
  };
  EXPECT_THROW(group_.RunApart(fail_in_one), std::bad_alloc);
  EXPECT_NO_THROW(group_.RunTogether(Gather));
}

}  // namespace
}  // namespace infini::llm
