// PyTorch's attention operator, reduced to `Sequence`s.

#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/registration.h"
#include "ops/args/scaled_dot_product_attention.h"

namespace infini::cpu {
namespace {

using Args = ops::ScaledDotProductAttentionArgs;

// With a head axis, and broadcast to the batch axes of `out` and to `heads` heads.
Tensor ExpandBatch(const Tensor& tensor, const Tensor& out, std::size_t heads) {
  Tensor::Shape shape = out.shape();
  shape[shape.size() - 3] = heads;
  shape[shape.size() - 2] = tensor.size(-2);
  shape.back() = tensor.size(-1);
  return rt::Expand(tensor, shape);
}

// One entry of `[..., heads, tokens, size]`, as `[tokens, heads, size]`.
Tensor Entry(const Tensor& batch, Index index) {
  const Index offset = batch.numel() == 0 ? 0 : rt::OffsetOf(batch, index, Rank(batch) - 3);
  return {Address(batch, offset),
          {batch.size(-2), batch.size(-3), batch.size(-1)},
          batch.dtype(),
          batch.device(),
          {batch.stride(-2), batch.stride(-3), batch.stride(-1)}};
}

void DotProductAttention(const Args& args, rt::Launch& /*launch*/) {
  const Tensor out = args.out.ndim() == 2 ? rt::Unsqueeze(args.out, 0) : args.out;
  const std::size_t key_heads = args.key.ndim() > 2 ? args.key.size(-3) : 1;
  const Tensor q = ExpandBatch(args.query, out, out.size(-3));
  const Tensor k = ExpandBatch(args.key, out, key_heads);
  const Tensor v = ExpandBatch(args.value, out, key_heads);
  Tensor::Shape scores = out.shape();
  scores.back() = k.size(-2);
  const auto mask =
      args.attn_mask ? std::optional(rt::Expand(*args.attn_mask, scores)) : std::nullopt;
  const Scoring scoring{ScaleOf(args.scale, q), 0, -1, args.is_causal ? 0 : -1};

  // In groups, so that the descriptions of many tiny sequences do not outgrow their data.
  constexpr Index kGroup = 1024;
  const Index batch = RowCount(out) / (Extent(out, -3) * Extent(out, -2));
  std::vector<Sequence> sequences;
  for (Index b = 0; b < batch; ++b) {
    Sequence& sequence = sequences.emplace_back(Sequence{
        Entry(q, b), Entry(out, b), rt::Unsqueeze(Entry(k, b), 0), rt::Unsqueeze(Entry(v, b), 0)});
    sequence.keys = Extent(k, -2);
    if (mask) sequence.mask = Entry(*mask, b);
    if (b + 1 == batch || std::ssize(sequences) == kGroup) {
      Attend(sequences, scoring);
      sequences.clear();
    }
  }
}

const Registration<DotProductAttention, DeclinesDropout<Args>> kDotProductAttention;

}  // namespace
}  // namespace infini::cpu
