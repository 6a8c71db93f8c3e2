// Operators that choose: argmax, sampling, and the routing of tokens to experts.

#include <ATen/ops/searchsorted.h>

#include <algorithm>
#include <functional>

#include "backends/torch/native/forms.h"
#include "backends/torch/native/tensors.h"
#include "ops/args/argmax.h"
#include "ops/args/grouped_topk.h"
#include "ops/args/moe_align_block_size.h"
#include "ops/args/moe_sum.h"
#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/args/topk_sigmoid.h"
#include "ops/args/topk_softmax.h"
#include "ops/sampling_generator.h"

namespace infini::ops::native {
namespace {

void Argmax(const ArgmaxArgs& args) {
  at::Tensor keys = Read(args.input);
  if (keys.scalar_type() == at::kBool) keys = keys.to(at::kByte);
  if (c10::isBarebonesUnsignedType(keys.scalar_type())) {
    // With the top bit flipped, signed order is the unsigned one.
    keys = Signed(keys).bitwise_xor(Index{-1} << (8 * keys.element_size() - 1));
  }
  Write(keys.argmax(args.dim).reshape(SizesOf(args.out)), args.out);
}

// The values and their positions along the last axis: best first, and ties to the lower one.
std::tuple<at::Tensor, at::Tensor> Ranked(const at::Tensor& keys) {
  return keys.sort(/*stable=*/true, -1, /*descending=*/true);
}

at::Tensor Best(const at::Tensor& keys, Index count) {
  return std::get<1>(Ranked(keys)).narrow(-1, 0, count);
}

// `[outputs, 1]` each.
struct Filters {
  at::Tensor k;
  // 2 where it is off.
  at::Tensor p;
  // In (0, 1].
  at::Tensor uniform;
};

Filters FiltersOf(const TopKTopPSamplingFromLogitsArgs& args, const at::Tensor& logits) {
  const at::Tensor k = Read(args.top_k).to(at::kLong);
  const at::Tensor p = Wide(args.top_p);
  const at::Tensor uniform = k.new_empty({k.numel()}, at::device(at::kCPU).dtype(at::kFloat));
  SamplingGenerator generator(args);
  std::generate_n(static_cast<float*>(uniform.data_ptr()), uniform.numel(), std::ref(generator));
  return {k.masked_fill(k < 1, logits.size(1)).to(logits.device()).unsqueeze(1),
          p.masked_fill(~((p > 0) & (p < 1)), 2).to(logits.options()).unsqueeze(1),
          uniform.to(logits.options()).unsqueeze(1)};
}

// The rank of each row's token. `masses` are running sums of weights, `possible` of them above 0.
at::Tensor Draw(const at::Tensor& masses, const at::Tensor& possible, const Filters& filters,
                bool joint) {
  const auto reaching = [&](const at::Tensor& mass, const at::Tensor& limit) {
    return at::searchsorted(masses, mass).minimum(limit);
  };
  at::Tensor last = filters.k.minimum(possible) - 1;
  last = reaching(masses.gather(1, joint ? possible - 1 : last) * filters.p, last);
  return reaching(masses.gather(1, last) * filters.uniform, last);
}

void Sample(const TopKTopPSamplingFromLogitsArgs& args) {
  const Index outputs = rt::Count(args.out);
  at::Tensor logits = Read(args.logits);
  at::Tensor rows = Iota(logits, 0, outputs);
  if (args.indices) {
    const at::Tensor named = IndicesBelow(logits.size(0), *args.indices);
    // Sorting is the cost, so it is done for the rows or for the outputs, whichever are fewer.
    if (logits.size(0) <= outputs) {
      rows = named;
    } else {
      logits = logits.index_select(0, named);
    }
  }
  logits = Wide(logits).contiguous();
  const auto [sorted, tokens] = Ranked(logits.masked_fill(logits.isnan(), -kInfinity));
  const at::Tensor best = sorted.narrow(1, 0, 1);
  // The comparison keeps infinite logits from making NaN.
  const at::Tensor weights = (sorted - best).masked_fill_(sorted == best, 0).exp_();
  const at::Tensor possible = (weights > 0).sum(1, true).masked_fill_(best.isneginf(), 1);
  const at::Tensor masses = weights.cumsum(1);
  const Filters filters = FiltersOf(args, logits);
  const Index step = RowsPerChunk(logits.size(1));
  for (Index first = 0; first < outputs; first += step) {
    const Index count = std::min(step, outputs - first);
    const auto part = [&](const at::Tensor& x) { return x.narrow(0, first, count); };
    const at::Tensor ranks =
        Draw(masses.index_select(0, part(rows)), possible.index_select(0, part(rows)),
             {part(filters.k), part(filters.p), part(filters.uniform)},
             args.filter_apply_order == "joint");
    Write(tokens.take(part(rows) * tokens.size(1) + ranks.squeeze(1)),
          rt::Narrow(args.out, 0, first, count));
  }
}

// ATen's sigmoid rounds the end of a row otherwise than the rest, which would break ties.
at::Tensor Logistic(const at::Tensor& x) { return (x.neg().exp() + 1).reciprocal(); }

template <typename Args>
void Route(const Args& args, const at::Tensor& scores, const std::optional<Tensor>& bias,
           double scale, const Tensor& indices) {
  const Index tokens = scores.size(0);
  const Index count = rt::Extent(indices, 1);
  const at::Tensor all = scores.nan_to_num();
  at::Tensor chosen = Best(bias ? all + Read(*bias) : all, count);
  at::Tensor weights = all.gather(1, chosen);
  if (args.renormalize) {
    const at::Tensor total = weights.sum(1, true);
    weights /= total.masked_fill(total == 0, 1);
  }
  if (args.is_padding) chosen.masked_fill_(Read(*args.is_padding).unsqueeze(1) != 0, -1);
  Write(weights * scale, args.topk_weights);
  UpdateBits(indices, [&](at::Tensor& out) { out.copy_(chosen); });
  Write(Iota(scores, 0, count * tokens).reshape({count, tokens}).t(), args.token_expert_indices);
}

void TopkSoftmax(const TopkSoftmaxArgs& args) {
  Route(args, Wide(args.gating_output).softmax(1), args.bias, 1, args.topk_indices);
}

void TopkSigmoid(const TopkSigmoidArgs& args) {
  Route(args, Logistic(Wide(args.gating_output)), args.e_score_correction_bias,
        args.routed_scaling_factor, args.topk_ids);
}

// Ranks in the dtype of the scores, as the operator is defined.
void GroupedTopk(const GroupedTopkArgs& args) {
  const at::Tensor scores = Read(args.scores);
  const Index size = scores.size(1) / args.num_expert_group;
  const at::Tensor is_unusable = ~scores.isfinite();
  const at::Tensor all = args.scoring_func ? Logistic(Wide(scores)).type_as(scores) : scores;
  const at::Tensor keys =
      Wide(all + Read(args.bias).type_as(scores)).masked_fill(is_unusable, -kInfinity);
  const at::Tensor two_best = std::get<0>(keys.unflatten(1, {-1, size}).topk(2));
  const at::Tensor groups = Best(Wide(two_best.sum(-1).type_as(scores)), args.topk_group);
  const at::Tensor candidates =
      (std::get<0>(groups.sort()).unsqueeze(-1) * size + Iota(scores, 0, size)).flatten(1);
  const at::Tensor chosen = candidates.gather(1, Best(keys.gather(1, candidates), args.topk));
  at::Tensor weights = Wide(all).masked_fill(is_unusable, 0).gather(1, chosen);
  if (args.renormalize) weights /= weights.sum(1, true) + 1e-20;
  Write(weights * args.routed_scaling_factor, args.topk_values);
  Write(chosen, args.topk_indices);
}

// Negative for an entry that is dropped.
at::Tensor ExpertsOf(const Tensor& topk_ids, const std::optional<Tensor>& expert_map) {
  at::Tensor ids = Read(topk_ids).to(at::kLong);
  if (!expert_map || expert_map->numel() == 0) return ids;
  const at::Tensor places = IndicesBelow(rt::Count(*expert_map), topk_ids);
  return Read(*expert_map).to(at::kLong).take(places).masked_fill_(ids < 0, -1);
}

void MoeAlignBlockSize(const MoeAlignBlockSizeArgs& args) {
  const Index experts = args.num_experts;
  const Index room = rt::Count(args.sorted_token_ids);
  const at::Tensor ids = ExpertsOf(args.topk_ids, args.expert_map).flatten();
  // Dropped entries belong to one more expert, and all land on one more place.
  const auto [owners, entries] = ids.clamp_max(experts)
                                     .masked_fill_(ids < 0, experts)
                                     .sort(/*stable=*/true, 0, /*descending=*/false);
  const at::Tensor starts = at::searchsorted(owners, Iota(ids, 0, experts + 1));
  const at::Tensor blocks = (starts.diff() + (args.block_size - 1)).floor_divide(args.block_size);
  const at::Tensor block_ends = blocks.cumsum(0);
  const at::Tensor shifts = (block_ends - blocks) * args.block_size - starts.narrow(0, 0, experts);
  const at::Tensor places = (Iota(ids, 0, ids.numel()) + shifts.take(owners.clamp_max(experts - 1)))
                                .masked_fill_(owners == experts, room);
  const at::Tensor list = ids.new_full({room + 1}, ids.numel()).scatter_(0, places, entries);
  const at::Tensor block_owners = at::searchsorted(
      block_ends, Iota(ids, 0, rt::Count(args.experts_ids)), /*out_int32=*/false, /*right=*/true);
  Write(list.narrow(0, 0, room), args.sorted_token_ids);
  Write(block_owners.masked_fill(block_owners == experts, -1), args.experts_ids);
  Write(block_ends[-1] * args.block_size, args.num_tokens_post_pad);
}

void MoeSum(const MoeSumArgs& args) {
  at::Tensor terms = Wide(args.input);
  if (args.topk_ids) {
    terms = terms.masked_fill(ExpertsOf(*args.topk_ids, args.expert_map).unsqueeze(-1) < 0, 0);
  }
  Write(terms.sum(1), args.output);
}

}  // namespace

std::vector<rt::Kernel> SelectionForms() {
  return {
      Form<Argmax>(),      Form<Sample>(),      Form<TopkSoftmax>(),
      Form<TopkSigmoid>(), Form<GroupedTopk>(), Form<MoeAlignBlockSize>(),
      Form<MoeSum>(),
  };
}

}  // namespace infini::ops::native
