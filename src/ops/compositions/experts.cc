// The helpers of mixture-of-experts layers, as sorts, gathers and scatters.

#include "ops/args/grouped_topk.h"
#include "ops/args/moe_align_block_size.h"
#include "ops/args/moe_sum.h"
#include "ops/args/topk_sigmoid.h"
#include "ops/args/topk_softmax.h"
#include "ops/compositions/forms.h"

namespace infini::ops::compose {
namespace {

constexpr DataType kInt = DataType::kInt32;

Tensor Magnitude(Composer& c, const Tensor& x) { return c.Larger(x, c.Scale(x, -1)); }

Tensor WithoutNan(Composer& c, const Tensor& x) { return c.Larger(x, c.Constant(-kInfinity)); }

// int32 `[rows, count]`: where the largest keys of each row are.
Tensor Best(Composer& c, const Tensor& keys, Index count) {
  return c.Convert(Narrow(c.Sort(WithoutNan(c, keys)).second, 1, 0, count), kInt);
}

// `out[t, j] = table[t, columns[t, j]]`.
Tensor Pick(Composer& c, const Tensor& table, const Tensor& columns) {
  const Tensor places = c.Add(columns, Unsqueeze(c.Iota(0, Extent(table, 0)), 1), Extent(table, 1));
  return Reshape(c.Gather(Reshape(table, {Count(table)}), places),
                 {Extent(columns, 0), Extent(columns, 1)});
}

// `x` itself where the divisor is 0.
Tensor Divide(Composer& c, const Tensor& x, const Tensor& divisor) {
  const Tensor zero = c.Constant(0);
  const Tensor size = Magnitude(c, divisor);
  const Tensor root = c.Where(c.Less(zero, size), c.Rsqrt(size), c.Constant(1));
  return c.Mul(c.Mul(x, root), c.Where(c.Less(divisor, zero), c.Scale(root, -1), root));
}

template <typename Args>
void Route(Composer& c, const Args& args, const Tensor& scores, const std::optional<Tensor>& bias,
           double scale, const Tensor& indices) {
  const Index tokens = Extent(indices, 0);
  const Index count = Extent(indices, 1);
  const Tensor all = c.Larger(scores, c.Constant(0));
  Tensor chosen = Best(c, bias ? c.Add(all, *bias) : all, count);
  Tensor weights = Pick(c, all, chosen);
  if (args.renormalize) weights = Divide(c, weights, c.Sum(weights));
  c.Store(c.Scale(weights, scale), args.topk_weights);
  if (args.is_padding) {
    const Tensor is_padding = c.Convert(Unsqueeze(*args.is_padding, 1), DataType::kBool);
    chosen = c.Where(is_padding, c.Constant(-1, kInt), chosen);
  }
  c.Store(chosen, indices);
  c.Store(c.Add(Unsqueeze(c.Iota(0, tokens), 1), c.Iota(0, count), tokens),
          args.token_expert_indices);
}

void TopkSoftmax(const TopkSoftmaxArgs& args, Composer& c) {
  Route(c, args, c.Softmax(c.Float(args.gating_output)), args.bias, 1, args.topk_indices);
}

void TopkSigmoid(const TopkSigmoidArgs& args, Composer& c) {
  Route(c, args, c.Sigmoid(c.Float(args.gating_output)), args.e_score_correction_bias,
        args.routed_scaling_factor, args.topk_ids);
}

void GroupedTopk(const GroupedTopkArgs& args, Composer& c) {
  const Index tokens = Extent(args.scores, 0);
  const Index size = Extent(args.scores, 1) / args.num_expert_group;
  const auto rounded = [&](const Tensor& x) { return c.Float(c.Convert(x, args.scores.dtype())); };
  const Tensor scores = c.Float(args.scores);
  const Tensor is_finite = c.Less(Magnitude(c, scores), c.Constant(kInfinity));
  const Tensor all = args.scoring_func == 1 ? rounded(c.Sigmoid(scores)) : scores;
  const Tensor keys = WithoutNan(
      c, c.Where(is_finite, rounded(c.Add(all, rounded(args.bias))), c.Constant(-kInfinity)));

  const Tensor sorted = c.Sort(Reshape(keys, {tokens, args.num_expert_group, size})).first;
  const Tensor group_keys = Select(rounded(c.Sum(Narrow(sorted, 2, 0, 2))), 2, 0);
  const Tensor best_groups = c.Float(Best(c, group_keys, args.topk_group));
  // In ascending order, so that ties between experts go to the lower index.
  const Tensor groups = c.Convert(c.Scale(c.Sort(c.Scale(best_groups, -1)).first, -1), kInt);
  const Tensor candidates =
      Reshape(c.Add(c.Iota(0, size), Unsqueeze(groups, 2), size), {tokens, args.topk_group * size});
  const Tensor chosen = Pick(c, candidates, Best(c, Pick(c, keys, candidates), args.topk));

  Tensor weights = Pick(c, c.Where(is_finite, all, c.Constant(0)), chosen);
  if (args.renormalize) weights = Divide(c, weights, c.Add(c.Sum(weights), c.Constant(1e-20)));
  c.Store(c.Scale(weights, args.routed_scaling_factor), args.topk_values);
  c.Store(chosen, args.topk_indices);
}

// Flat f32, and negative for an entry that is dropped.
Tensor ExpertsOf(Composer& c, const Tensor& topk_ids, const std::optional<Tensor>& expert_map) {
  Tensor ids = Reshape(c.Float(topk_ids), {Count(topk_ids)});
  if (!expert_map) return ids;
  return c.Where(c.Less(ids, c.Constant(0)), ids, c.Float(c.Gather(*expert_map, topk_ids)));
}

// `count` times `background`, but for `values` at their `places` wherever `keeps` holds.
Tensor Spread(Composer& c, const Tensor& values, const Tensor& places, const Tensor& keeps,
              Index count, Index background) {
  const Tensor table = c.Temp({static_cast<std::size_t>(count) + 1});
  c.Fill(background, table);
  c.Scatter(c.Where(keeps, values, c.Constant(background)),
            c.Where(keeps, c.Convert(places, kInt), c.Constant(count, kInt)), table);
  return Narrow(table, 0, 0, count);
}

void MoeAlignBlockSize(const MoeAlignBlockSizeArgs& args, Composer& c) {
  const Index entries = Count(args.topk_ids);
  if (entries == 0) {
    c.Fill(0, args.sorted_token_ids);
    c.Fill(-1, args.experts_ids);
    return c.Fill(0, args.num_tokens_post_pad);
  }
  const Index experts = args.num_experts;
  const auto block_size = static_cast<double>(args.block_size);
  const auto whole_blocks = [&](const Tensor& length, double added) {
    const Tensor middle = c.Add(length, c.Constant(added + 0.5));
    return c.Float(c.Convert(c.Scale(middle, 1 / block_size), kInt));
  };
  // Dropped entries belong to one more expert.
  const Tensor nobody = c.Constant(experts);
  Tensor ids = ExpertsOf(c, args.topk_ids, args.expert_map);
  ids = c.Where(c.Less(ids, c.Constant(0)), nobody, c.Smaller(ids, c.Constant(experts - 1)));
  const auto [negated, order] = c.Sort(c.Scale(ids, -1));
  const Tensor owners = c.Scale(negated, -1);

  const Tensor ranks = c.Float(c.Iota(0, entries));
  const Tensor fenced = c.Temp({static_cast<std::size_t>(entries) + 2});
  c.Fill(-1, Narrow(fenced, 0, 0, 1));
  c.Store(owners, Narrow(fenced, 0, 1, entries));
  c.Store(nobody, Narrow(fenced, 0, entries + 1, 1));
  const Tensor is_first = c.Less(Narrow(fenced, 0, 0, entries), owners);
  const Tensor is_last = c.Less(owners, Narrow(fenced, 0, 2, entries));
  const Tensor starts = Narrow(Spread(c, ranks, owners, is_first, experts + 1, 0), 0, 0, experts);
  const Tensor ends = Spread(c, c.Add(ranks, c.Constant(1)), owners, is_last, experts, 0);

  const Tensor padded = c.Scale(whole_blocks(c.Sub(ends, starts), block_size - 1), block_size);
  const Tensor padded_ends = c.Cumsum(padded);
  const Tensor shifts = c.Sub(c.Sub(padded_ends, padded), starts);
  const Tensor places = c.Add(ranks, c.Gather(shifts, c.Convert(owners, kInt)));
  const Tensor is_kept = c.Less(owners, nobody);
  c.Store(Spread(c, c.Float(order), places, is_kept, Count(args.sorted_token_ids), entries),
          args.sorted_token_ids);
  c.Store(Spread(c, owners, whole_blocks(places, 0), is_kept, Count(args.experts_ids), -1),
          args.experts_ids);
  c.Store(Narrow(padded_ends, 0, experts - 1, 1), args.num_tokens_post_pad);
}

void MoeSum(const MoeSumArgs& args, Composer& c) {
  const Index count = Extent(args.input, 1);
  if (count == 0) return c.Fill(0, args.output);
  Tensor terms = c.Float(Transpose(args.input, 1, 2));
  if (args.topk_ids) {
    const Tensor zero = c.Constant(0);
    const Tensor ids = ExpertsOf(c, *args.topk_ids, args.expert_map);
    terms = c.Where(c.Less(Reshape(ids, {Extent(terms, 0), 1, count}), zero), zero, terms);
  }
  c.Store(Select(c.Sum(terms), 2, 0), args.output);
}

// Positions pass through int32, and groups through f32.
template <typename Args, Tensor Args::* kScores>
const char* DeclinesScores(const Args& args, const rt::Launch& /*launch*/) {
  const Tensor& scores = args.*kScores;
  const bool fits = Count(scores) <= INT32_MAX && Extent(scores, 1) <= Index{1} << 24;
  return fits ? nullptr : "takes at most 2^24 experts, and fewer than 2^31 scores";
}

// Past this, a quotient in f32 may land in the wrong block.
const char* DeclinesAlign(const MoeAlignBlockSizeArgs& args, const rt::Launch& /*launch*/) {
  const bool fits = Count(args.sorted_token_ids) + args.block_size <= Index{1} << 21;
  return fits ? nullptr : "takes at most 2^21 entries in sorted_token_ids and one block together";
}

}  // namespace

std::vector<Form> ExpertForms() {
  constexpr Primitives kRanking = kGathering | kAdd | kMul | kCumsum | kSort;
  constexpr Primitives kRouting = kRanking | kSum | kRsqrt;
  return {
      MakeForm<TopkSoftmax, kRouting | kSoftmax,
               DeclinesScores<TopkSoftmaxArgs, &TopkSoftmaxArgs::gating_output>>(),
      MakeForm<TopkSigmoid, kRouting | kSigmoid,
               DeclinesScores<TopkSigmoidArgs, &TopkSigmoidArgs::gating_output>>(),
      MakeForm<GroupedTopk, kRouting | kSigmoid,
               DeclinesScores<GroupedTopkArgs, &GroupedTopkArgs::scores>>(),
      MakeForm<MoeAlignBlockSize, kRanking | kIndexCopy, DeclinesAlign>(),
      MakeForm<MoeSum, kGathering | kSum>(),
  };
}

}  // namespace infini::ops::compose
