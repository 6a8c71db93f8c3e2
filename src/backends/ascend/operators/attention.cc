// The attention operators on the vendor's fused kernel.

#include <aclnnop/aclnn_arange.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/ascend/graph.h"
#include "backends/ascend/operators/families.h"
#include "backends/ascend/operators/fused_attention.h"
#include "backends/ascend/runtime.h"
#include "ops/args/flash_attn_varlen_func.h"
#include "ops/kv_lengths.h"
#include "runtime/declined.h"

namespace infini::ascend {
namespace {

using VarlenArgs = ops::FlashAttnVarlenFuncArgs;
using KvcacheArgs = ops::FlashAttnWithKvcacheArgs;
using PagedArgs = ops::PagedAttentionArgs;

constexpr Index kLargestBatch = 4096;
constexpr const char* kBadBatch = "takes from 1 to 4096 sequences";
// The only sizes of latent attention.
constexpr Index kLatent = 512;
constexpr Index kRotated = 64;

bool IsBatch(Index sequences) { return sequences >= 1 && sequences <= kLargestBatch; }

template <typename Args>
Attention FlashAttention(const Args& args, const Tensor& k, const Tensor& v) {
  return {args.q,
          k,
          v,
          args.block_table,
          args.out,
          args.softmax_scale,
          args.causal || args.window_size[1] == 0,
          std::clamp<Index>(args.window_size[0], -1, INT32_MAX)};
}

template <typename Args>
const char* DeclinesFlash(const Args& args, const Tensor& k, const Tensor& v,
                          const rt::Launch& launch) {
  if (args.alibi_slopes || args.softcap != 0 || args.softmax_lse) {
    return "has no ALiBi, soft cap or log-sum-exp";
  }
  if (args.window_size[1] > 0 && !args.causal) return "has no window over later keys";
  if (const char* obstacle = Obstacle(FlashAttention(args, k, v))) return obstacle;
  return Runtime().IsCapturing(launch.stream())
             ? "reads lengths on the host, so it cannot be captured in a graph"
             : nullptr;
}

void Varlen(const VarlenArgs& args, Steps& steps) {
  const Integers query_sums = steps.Read(args.cu_seqlens_q);
  const Integers key_sums = steps.Read(args.cu_seqlens_k);
  Attention a = FlashAttention(args, args.k, args.v);
  a.queries = LengthsOf(query_sums, args.max_seqlen_q);
  a.keys = LengthsOf(key_sums, args.max_seqlen_k);
  if (query_sums.back() != Extent(args.q, 0)) throw rt::Declined(kBadLengths);
  if (!args.block_table) {
    if (key_sums.back() < 0 || key_sums.back() > Extent(args.k, 0)) throw rt::Declined(kBadLengths);
    a.k = Narrow(args.k, 0, 0, key_sums.back());
    a.v = Narrow(args.v, 0, 0, key_sums.back());
  }
  Attend(steps, a);
}

const char* DeclinesVarlen(const VarlenArgs& args, const rt::Launch& launch) {
  if (args.dropout_p > 0) return "has no dropout";
  if (!IsBatch(Count(args.cu_seqlens_q) - 1)) return kBadBatch;
  return DeclinesFlash(args, args.k, args.v, launch);
}

void WithKvcache(const KvcacheArgs& args, Steps& steps) {
  const Index count = Extent(args.q, 0);
  const auto used = [&](const Tensor& cache) {
    return args.block_table ? cache : Narrow(cache, 0, 0, count);
  };
  Attention a = FlashAttention(args, used(args.k_cache), used(args.v_cache));
  a.queries.assign(count, Extent(args.q, 1));
  a.keys = args.cache_seqlens ? steps.Read(*args.cache_seqlens)
                              : Integers(count, ops::CachedKeyEnd(args, 0));
  Attend(steps, a);
}

const char* DeclinesKvcache(const KvcacheArgs& args, const rt::Launch& launch) {
  if (args.k) return "appends no keys";
  if (args.cache_batch_idx || args.cache_leftpad) return "has no cache_batch_idx or cache_leftpad";
  if (Extent(args.q, 0) > kLargestBatch) return kBadBatch;
  return DeclinesFlash(args, args.k_cache, args.v_cache, launch);
}

// Whether each value is the start of its key.
bool HasValuesInKeys(const PagedArgs& args) {
  return args.v_cache.data() == args.k_cache.data() &&
         args.v_cache.strides() == args.k_cache.strides() &&
         args.v_cache.size(3) < args.k_cache.size(3);
}

bool IsLatent(const PagedArgs& args) {
  return HasValuesInKeys(args) && args.k_cache.size(2) == 1 && Extent(args.v_cache, 3) == kLatent &&
         Extent(args.k_cache, 3) == kLatent + kRotated;
}

bool Decodes(const PagedArgs& args) { return args.q.size(0) == args.key_counts.size(0); }

// With one query a sequence, it is in the layout that every release decodes.
Attention AttentionOf(const PagedArgs& args) {
  const auto laid_out = [&](const Tensor& x) { return Decodes(args) ? rt::Unsqueeze(x, 1) : x; };
  return {
      laid_out(args.q), args.k_cache,          HasValuesInKeys(args) ? args.k_cache : args.v_cache,
      args.block_table, laid_out(args.out),    args.scale,
      /*causal=*/true,  ops::KeysBehind(args), args.sinks};
}

// The kernel wants the latent and the rotated parts in caches of their own, and a power of two of
// heads. So the blocks that the table names are copied, for a few sequences at a time.
// A graph must copy the table's whole width, and so must a call that readies its scratch memory.
void AttendLatent(Steps& steps, const Attention& whole, bool readies_graph) {
  constexpr Index kMostCopiedTokens = Index{1} << 17;
  const DataType dtype = whole.q.dtype();
  const auto temp = [&](const Integers& shape) { return steps.Temp(Tensor::Shape(shape), dtype); };
  const Tensor table = whole.block_table.value();
  const Index block_size = Extent(whole.k, 1);
  const Index longest = std::clamp<Index>(std::ranges::max(whole.keys), 1, INT32_MAX);
  const Index width = whole.pinned_keys || readies_graph
                          ? Extent(table, 1)
                          : std::min(Extent(table, 1), (longest - 1) / block_size + 1);
  if (width == 0 || std::ranges::min(whole.queries) < 1) throw rt::Declined(kBadLengths);
  const Index step =
      std::clamp<Index>(kMostCopiedTokens / (width * block_size), 1, Extent(table, 0));
  const Tensor both = temp({step * width, block_size, 1, kLatent + kRotated});
  const Tensor latents = temp({step * width, block_size, 1, kLatent});
  const Tensor ropes = temp({step * width, block_size, 1, kRotated});
  const Tensor numbers = steps.Temp({both.size(0)}, DataType::kInt32);
  const auto whole_number = [](Index value) { return ScalarFor{DataType::kInt32, value}; };
  steps.Run(ACLNN(Arange), whole_number(0), whole_number(step * width), whole_number(1),
            Out{numbers});

  const Index heads = Extent(whole.q, -2);
  const auto padded = [&](Index size) {
    Integers shape(whole.q.shape().begin(), whole.q.shape().end() - 2);
    shape.insert(shape.end(), {static_cast<Index>(std::bit_ceil(whole.q.size(-2))), size});
    return temp(shape);
  };
  const auto part_of_queries = [&](Index start, Index size) {
    Tensor part = padded(size);
    if (Extent(part, -2) > heads) steps.Fill(0, part);
    steps.Copy(Narrow(whole.q, -1, start, size), Narrow(part, -2, 0, heads));
    return part;
  };
  const Tensor q = part_of_queries(0, kLatent);
  const Tensor q_rope = part_of_queries(kLatent, kRotated);
  const Tensor out = padded(kLatent);

  for (Index first = 0, first_row = 0; first < Extent(table, 0); first += step) {
    const Index count = std::min(step, Extent(table, 0) - first);
    const auto used = [&](const Tensor& x) { return Narrow(x, 0, 0, count * width); };
    const Tensor blocks = Narrow(Narrow(table, 0, first, count), 1, 0, width);
    steps.GatherInto(whole.k, steps.Clamp(blocks, Extent(whole.k, 0)), used(both));
    steps.Copy(Narrow(used(both), 3, 0, kLatent), used(latents));
    steps.Copy(Narrow(used(both), 3, kLatent, kRotated), used(ropes));

    Attention a = whole;
    a.queries.assign(whole.queries.begin() + first, whole.queries.begin() + first + count);
    a.keys.assign(whole.keys.begin() + first, whole.keys.begin() + first + count);
    if (a.pinned_keys) a.pinned_keys = Narrow(*a.pinned_keys, 0, first, count);
    const Index rows = std::reduce(a.queries.begin(), a.queries.end());
    a.q = Narrow(q, 0, first_row, rows);
    a.q_rope = Narrow(q_rope, 0, first_row, rows);
    a.out = Narrow(out, 0, first_row, rows);
    a.k = a.v = used(latents);
    a.k_rope = used(ropes);
    a.block_table = Reshape(numbers, {count, width});
    a.scale = whole.scale.value_or(1 / std::sqrt(kLatent + kRotated));
    Attend(steps, a);
    first_row += rows;
  }
  steps.Copy(Narrow(out, -2, 0, heads), whole.out);
}

void Paged(const PagedArgs& args, Steps& steps) {
  Attention a = AttentionOf(args);
  const Integers sums = steps.Read(args.query_bounds);
  a.queries = LengthsOf(sums, args.max_queries.value_or(INT64_MAX));
  a.keys = steps.Read(args.key_counts);
  if (sums.back() != Extent(args.q, 0) ||
      std::ranges::max(a.keys) > args.max_keys.value_or(INT64_MAX)) {
    throw rt::Declined(kBadLengths);
  }
  if (CapturingGraph(steps.launch().stream()) != nullptr) a.pinned_keys = args.key_counts;
  if (IsLatent(args)) {
    return AttendLatent(steps, a, Decodes(args) && IsPinned(args.key_counts.data()));
  }
  if (!HasValuesInKeys(args)) return Attend(steps, a);
  const Tensor out = std::exchange(a.out, steps.Temp(a.q.shape(), a.q.dtype()));
  Attend(steps, a);
  steps.Copy(Narrow(a.out, -1, 0, Extent(out, -1)), out);
}

const char* DeclinesPaged(const PagedArgs& args, const rt::Launch& launch) {
  if (args.k_cache.dtype() != args.q.dtype()) return "needs caches in the dtype of q";
  if (args.softcap != 0) return "has no soft cap";
  if (args.v_cache.size(3) != args.k_cache.size(3) && !HasValuesInKeys(args)) {
    return "needs values that have the size of their keys, or lie within them";
  }
  if (!IsBatch(Count(args.key_counts))) return kBadBatch;
  Attention a = AttentionOf(args);
  if (IsLatent(args)) {
    a.q_rope = a.q;
    a.q = Narrow(a.q, -1, 0, kLatent);
  }
  if (const char* obstacle = Obstacle(a)) return obstacle;
  if (!Runtime().IsCapturing(launch.stream())) return nullptr;
  const bool can_renew = CapturingGraph(launch.stream()) != nullptr &&
                         args.query_bounds.device().type() == rt::Device::Type::kCpu &&
                         IsPinned(args.key_counts.data());
  return can_renew ? nullptr
                   : "reads lengths on the host, so it can be captured only by StreamBeginCapture, "
                     "with key_counts in pinned memory";
}

}  // namespace

Kernels AttentionKernels() {
  return {Offer<Varlen, DeclinesVarlen>(), Offer<WithKvcache, DeclinesKvcache>(),
          Offer<Paged, DeclinesPaged>()};
}

}  // namespace infini::ascend
