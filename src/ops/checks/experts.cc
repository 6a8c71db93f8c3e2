#include <algorithm>

#include "ops/checks/expect.h"

namespace infini::ops {
namespace {

template <typename Args>
void CheckRouter(const Args& args, const Expect& bias, const Expect& indices) {
  EXPECT(gating_output)
      .Float()
      .Rank(2)
      .That(args.gating_output.size(1) <= INT32_MAX, "have fewer than 2^31 experts");
  const std::size_t tokens = args.gating_output.size(0);
  const std::size_t experts = args.gating_output.size(1);
  bias.Dtype(DataType::kFloat32).HasShape({experts});
  EXPECT(is_padding).Dtype({DataType::kBool, DataType::kUInt8}).HasShape({tokens});
  EXPECT(topk_weights)
      .Dtype(DataType::kFloat32)
      .Rank(2)
      .That(args.topk_weights.size(0) == tokens && args.topk_weights.size(1) <= experts, "have ",
            tokens, " rows and at most ", experts, " columns")
      .That(args.topk_weights.numel() <= INT32_MAX, "have fewer than 2^31 elements");
  indices.Dtype({DataType::kInt32, DataType::kUInt32, DataType::kInt64})
      .ShapeOf(EXPECT(topk_weights));
  EXPECT(token_expert_indices).Dtype(DataType::kInt32).ShapeOf(EXPECT(topk_weights));
}

void RequireFromOneTo(std::string_view name, std::int64_t value, std::int64_t most) {
  Require(value >= 1 && value <= most, name, value, "be from 1 to ", most);
}

}  // namespace

void Check(const TopkSoftmaxArgs& args) { CheckRouter(args, EXPECT(bias), EXPECT(topk_indices)); }

void Check(const TopkSigmoidArgs& args) {
  CheckRouter(args, EXPECT(e_score_correction_bias), EXPECT(topk_ids));
  RequireFinite("routed_scaling_factor", args.routed_scaling_factor);
}

void Check(const GroupedTopkArgs& args) {
  EXPECT(scores).Float().Rank(2).That(args.scores.size(1) <= INT32_MAX,
                                      "have fewer than 2^31 experts");
  EXPECT(bias).Float().HasShape({args.scores.size(1)});
  const std::int64_t experts = Extent(args.scores, 1);
  const std::int64_t groups = args.num_expert_group;
  Require(groups >= 1 && groups <= experts / 2 && experts % groups == 0, "num_expert_group", groups,
          "divide the ", experts, " experts into groups of 2 or more");
  RequireFromOneTo("topk_group", args.topk_group, groups);
  RequireFromOneTo("topk", args.topk, args.topk_group * (experts / groups));
  RequireFinite("routed_scaling_factor", args.routed_scaling_factor);
  Require(args.scoring_func == 0 || args.scoring_func == 1, "scoring_func", args.scoring_func,
          "be 0 or 1");
  EXPECT(topk_values)
      .Dtype(DataType::kFloat32)
      .HasShape({args.scores.size(0), static_cast<std::size_t>(args.topk)});
  EXPECT(topk_indices).Dtype(DataType::kInt32).ShapeOf(EXPECT(topk_values));
}

void Check(const MoeAlignBlockSizeArgs& args) {
  EXPECT(topk_ids).Dtype(DataType::kInt32).Rank(2);
  RequireFromOneTo("num_experts", args.num_experts, 1 << 20);
  RequireFromOneTo("block_size", args.block_size, INT32_MAX);
  EXPECT(expert_map).Dtype(DataType::kInt32).HasShape({static_cast<std::size_t>(args.num_experts)});
  const std::int64_t entries = Count(args.topk_ids);
  EXPECT(topk_ids).That(entries <= INT32_MAX, "have fewer than 2^31 entries");
  const std::int64_t room = entries + std::min(entries, args.num_experts) * (args.block_size - 1);
  const std::int64_t blocks = (room + args.block_size - 1) / args.block_size;
  EXPECT(topk_ids).That(room <= INT32_MAX, "have fewer than 2^31 entries once padded");
  EXPECT(sorted_token_ids)
      .Dtype(DataType::kInt32)
      .Rank(1)
      .That(Count(args.sorted_token_ids) >= room, "have at least ", room, " entries");
  EXPECT(experts_ids)
      .Dtype(DataType::kInt32)
      .Rank(1)
      .That(Count(args.experts_ids) >= blocks, "have at least ", blocks, " entries");
  EXPECT(num_tokens_post_pad).Dtype(DataType::kInt32).HasShape({1});
}

void CheckIndices(const MoeAlignBlockSizeArgs& args) {
  EXPECT(topk_ids).ValuesIn(-1, args.num_experts);
  EXPECT(expert_map).ValuesIn(-1, args.num_experts);
}

void Check(const MoeWna16GemmArgs& args) {
  Require(args.bit == 4 || args.bit == 8, "bit", args.bit, "be 4 or 8");
  RequireFromOneTo("top_k", args.top_k, INT32_MAX);
  RequireFromOneTo("block_size_m", args.block_size_m, INT32_MAX);
  RequireFromOneTo("block_size_n", args.block_size_n, INT32_MAX);
  RequireFromOneTo("block_size_k", args.block_size_k, INT32_MAX);
  const std::size_t per_byte = 8 / args.bit;
  EXPECT(input).Float().Rank(2).That(args.input.size(1) > 0 && args.input.size(1) % per_byte == 0,
                                     "have columns that fill whole bytes of ", args.bit,
                                     "-bit codes");
  const std::size_t depth = args.input.size(1);
  EXPECT(b_qweight).Dtype(DataType::kUInt8).Rank(3);
  const std::size_t experts = args.b_qweight.size(0);
  const std::size_t width = args.b_qweight.size(1);
  EXPECT(b_qweight).HasShape({experts, width, depth / per_byte});
  EXPECT(b_scales).DtypeOf(EXPECT(input)).Rank(3);
  const std::size_t groups = args.b_scales.size(2);
  EXPECT(b_scales)
      .HasShape({experts, width, groups})
      .That(groups > 0 && depth % groups == 0, "have groups that divide ", depth, " columns");
  EXPECT(b_qzeros)
      .Dtype(DataType::kUInt8)
      .HasShape({experts, (width + per_byte - 1) / per_byte, groups});
  const auto choices = static_cast<std::size_t>(args.top_k);
  EXPECT(output).DtypeOf(EXPECT(input)).HasShape({args.input.size(0), choices, width});
  EXPECT(input).That(Extent(args.input, 0) <= INT32_MAX / args.top_k, "have under 2^31 routes");
  const std::size_t routes = args.input.size(0) * choices;
  EXPECT(topk_weights)
      .Dtype(DataType::kFloat32)
      .That(!args.topk_weights || args.topk_weights->numel() == routes, "have ", routes,
            " elements");
  EXPECT(sorted_token_ids).Dtype(DataType::kInt32).Rank(1);
  EXPECT(expert_ids).Dtype(DataType::kInt32).Rank(1);
  EXPECT(num_tokens_post_pad).Dtype(DataType::kInt32).HasShape({1});
}

void CheckIndices(const MoeWna16GemmArgs& args) {
  if (!IsOnHost(args.expert_ids)) return;
  const std::int64_t blocks = std::min<std::int64_t>(Count(args.expert_ids), INT32_MAX);
  EXPECT(num_tokens_post_pad)
      .ValuesIn(0, std::min(Count(args.sorted_token_ids), blocks * args.block_size_m) + 1);
  // What follows the part that counts may be anything.
  const std::int64_t length = IndexAt(args.num_tokens_post_pad, 0);
  const Tensor used =
      rt::Narrow(args.expert_ids, 0, 0, (length + args.block_size_m - 1) / args.block_size_m);
  Expect("expert_ids", used).ValuesIn(-1, Extent(args.b_qweight, 0));
  const Tensor routes = rt::Narrow(args.sorted_token_ids, 0, 0, length);
  Expect("sorted_token_ids", routes).ValuesIn(0, INT64_MAX);
}

void Check(const MoeSumArgs& args) {
  EXPECT(input).Float().Rank(3);
  EXPECT(topk_ids).Indices().HasShape(LeadingShape(args.input, 1));
  if (args.expert_map)
    EXPECT(expert_map).GivenWith(EXPECT(topk_ids)).Dtype(DataType::kInt32).Rank(1);
  EXPECT(output).DtypeOf(EXPECT(input)).HasShape({args.input.size(0), args.input.size(2)});
}

void CheckIndices(const MoeSumArgs& args) {
  if (args.expert_map) EXPECT(topk_ids).ValuesIn(INT64_MIN, Count(*args.expert_map));
}

}  // namespace infini::ops
