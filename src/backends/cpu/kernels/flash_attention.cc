// The two FlashAttention operators, reduced to `Sequence`s.

#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rotary.h"
#include "backends/cpu/kernels/runs.h"
#include "ops/args/flash_attn_varlen_func.h"
#include "ops/args/flash_attn_with_kvcache.h"
#include "ops/kv_lengths.h"

namespace infini::cpu {
namespace {

using rt::Select;

template <typename Args>
Scoring ScoringOf(const Args& args) {
  // Wider than any sequence, yet safe to add to a position.
  constexpr Index kWidest = Index{1} << 61;
  return {ScaleOf(args.softmax_scale, args.q), static_cast<float>(args.softcap),
          std::min(args.window_size[0], kWidest),
          args.causal ? 0 : std::min(args.window_size[1], kWidest)};
}

// What both operators take per sequence in the same way.
template <typename Args>
void AddRowOptions(const Args& args, Index b, Sequence& sequence) {
  if (args.block_table) sequence.block_table = Select(*args.block_table, 0, b);
  if (const auto& slopes = args.alibi_slopes) {
    sequence.slopes = slopes->ndim() == 2 ? Select(*slopes, 0, b) : *slopes;
  }
  sequence.first_position = sequence.keys - sequence.queries();
}

void Varlen(const ops::FlashAttnVarlenFuncArgs& args, rt::Launch& /*launch*/) {
  const bool paged = args.block_table.has_value();
  std::vector<Sequence> sequences;
  for (Index b = 0; b + 1 < Count(args.cu_seqlens_q); ++b) {
    const Index start = IndexAt(args.cu_seqlens_q, b);
    const Index queries = IndexAt(args.cu_seqlens_q, b + 1) - start;
    Sequence& sequence = sequences.emplace_back(Sequence{
        rt::Narrow(args.q, 0, start, queries), rt::Narrow(args.out, 0, start, queries),
        paged ? args.k : rt::Unsqueeze(args.k, 0), paged ? args.v : rt::Unsqueeze(args.v, 0)});
    sequence.first_key = paged ? 0 : IndexAt(args.cu_seqlens_k, b);
    sequence.keys = IndexAt(args.cu_seqlens_k, b + 1) - IndexAt(args.cu_seqlens_k, b);
    if (args.softmax_lse) sequence.log_sum_exp = rt::Narrow(*args.softmax_lse, 1, start, queries);
    AddRowOptions(args, b, sequence);
  }
  Attend(sequences, ScoringOf(args));
}

// A rotated copy of `heads [B, S, H, Dh]`. Each sequence starts where its cached keys end.
Tensor Rotated(const ops::FlashAttnWithKvcacheArgs& args, const Rotation& rotation,
               const Tensor& heads, DataType dtype, bool in_turn, rt::Launch& launch) {
  const Index length = Extent(heads, 1);
  const Index tokens = Extent(heads, 0) * length;
  auto* positions = launch.Scratch<Index>(tokens);
  for (Index i = 0; i < tokens; ++i) {
    positions[i] = ops::CachedKeyEnd(args, i / length) + (in_turn ? i % length : 0);
  }
  Tensor copy(launch.ScratchBytes(heads.numel(), rt::ElementSize(dtype)), heads.shape(), dtype);
  CopyTensor(heads, copy);
  Rotate(rotation, Tensor(positions, {heads.size(0), heads.size(1)}, DataType::kInt64), copy);
  return copy;
}

// Writes `added [S_new, Hk, Dh]` as the last keys or values of a sequence.
void Append(const Sequence& sequence, const Tensor& added, const Tensor& cache) {
  sequence.ForEachPage({sequence.keys - Extent(added, 0), sequence.keys},
                       [&](Index i, Index count, Index block, Index row) {
                         CopyTensor(rt::Narrow(added, 0, i, count),
                                    rt::Narrow(Select(cache, 0, block), 0, row, count));
                       });
}

void WithKvcache(const ops::FlashAttnWithKvcacheArgs& args, rt::Launch& launch) {
  Tensor q = args.q;
  std::optional<Tensor> k = args.k;
  if (k && args.rotary_cos && args.rotary_sin) {
    const Rotation rotation{*args.rotary_cos, *args.rotary_sin, args.rotary_interleaved};
    q = Rotated(args, rotation, q, DataType::kFloat32, ops::QueriesRotateInTurn(args), launch);
    k = Rotated(args, rotation, *k, k->dtype(), true, launch);
  }
  std::vector<Sequence> sequences;
  for (Index b = 0; b < Extent(q, 0); ++b) {
    const auto cache = [&](const Tensor& all) {
      if (args.block_table) return all;
      return rt::Narrow(all, 0, args.cache_batch_idx ? IndexAt(*args.cache_batch_idx, b) : b, 1);
    };
    Sequence& sequence = sequences.emplace_back(Sequence{Select(q, 0, b), Select(args.out, 0, b),
                                                         cache(args.k_cache), cache(args.v_cache)});
    sequence.first_key = args.cache_leftpad ? IndexAt(*args.cache_leftpad, b) : 0;
    sequence.keys = ops::CachedKeyEnd(args, b) + ops::AppendedKeyCount(args) - sequence.first_key;
    if (args.softmax_lse) sequence.log_sum_exp = Select(*args.softmax_lse, 0, b);
    AddRowOptions(args, b, sequence);
    if (k && args.v) {
      Append(sequence, Select(*k, 0, b), sequence.k);
      Append(sequence, Select(*args.v, 0, b), sequence.v);
    }
  }
  Attend(sequences, ScoringOf(args));
}

const Registration<Varlen, DeclinesDropout<ops::FlashAttnVarlenFuncArgs>> kVarlen;
const Registration<WithKvcache> kWithKvcache;

}  // namespace
}  // namespace infini::cpu
