// The four attention operators, reduced to `attention::Problem`s.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/flash_attn_varlen_func.h"
#include "ops/args/flash_attn_with_kvcache.h"
#include "ops/args/paged_attention.h"
#include "ops/args/scaled_dot_product_attention.h"
#include "ops/kernel.h"
#include "ops/kv_lengths.h"
#include "runtime/registry.h"
#include "runtime/views.h"

namespace infini::gpu::attention {
namespace {

using rt::Unsqueeze;
using VarlenArgs = ops::FlashAttnVarlenFuncArgs;
using KvcacheArgs = ops::FlashAttnWithKvcacheArgs;
using PagedArgs = ops::PagedAttentionArgs;
using DotProductArgs = ops::ScaledDotProductAttentionArgs;

constexpr const char* kDropout = "takes only a dropout_p of 0";

int Bounded(Index count) { return static_cast<int>(std::min<Index>(count, kLongest)); }
int Size(const Tensor& tensor, int axis) { return Bounded(Extent(tensor, axis)); }
bool IsOnHost(const Tensor& tensor) { return tensor.device().type() == rt::Device::Type::kCpu; }

// Lower ranks lack the leading axes.
Heads HeadsOf(const Tensor& tensor) {
  const auto bytes = [&](int axis) -> Index {
    if (-axis > Rank(tensor) || tensor.size(axis) == 1) return 0;
    return tensor.stride(axis) * static_cast<Index>(tensor.element_size());
  };
  return {static_cast<char*>(tensor.data()), bytes(-4), bytes(-3), bytes(-2), bytes(-1)};
}

Integers IntegersOf(const std::optional<Tensor>& tensor, rt::Launch& launch) {
  if (!tensor) return {};
  const Tensor integers = OnDevice(*tensor, launch);
  return {static_cast<const std::int32_t*>(integers.data()), integers.stride(0),
          integers.stride(-1)};
}

// A vector as one column. A single element stands for every row.
Table<float> ColumnOf(const std::optional<Tensor>& vector) {
  if (!vector) return {};
  return {static_cast<const float*>(vector->data()), vector->numel() > 1 ? vector->stride(0) : 0};
}

bool IsVectorized(const Tensor& tensor) {
  const Heads heads = HeadsOf(tensor);
  const auto address = reinterpret_cast<std::intptr_t>(heads.data);
  const Index alignment = tensor.element_size() == 1 ? 8 : 16;
  return tensor.size(-1) > 0 && tensor.size(-1) % 8 == 0 && tensor.stride(-1) == 1 &&
         (address | heads.entry | heads.token | heads.head) % alignment == 0;
}

// The tensors are `[entries, tokens, heads, elements]`.
Problem ProblemOf(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                  std::optional<double> scale) {
  Problem problem{};
  problem.dtype = q.dtype();
  problem.cache_dtype = k.dtype();
  problem.q = HeadsOf(q);
  problem.k = HeadsOf(k);
  problem.v = HeadsOf(v);
  problem.out = HeadsOf(out);
  problem.sequences = problem.entries = Size(q, 0);
  problem.most_queries = problem.tokens = Size(q, 1);
  problem.heads = Size(q, 2);
  problem.key_heads = Size(k, 2);
  problem.group = Divisor(std::max(problem.heads / problem.key_heads, 1));
  problem.head_size = Size(q, 3);
  problem.value_size = Size(v, 3);
  problem.vectorized = IsVectorized(q) && IsVectorized(k) && IsVectorized(v) && IsVectorized(out);
  problem.blocks = Size(k, 0);
  problem.key_end = problem.most_keys = problem.capacity = Size(k, 1);
  problem.scale = static_cast<float>(scale.value_or(1 / std::sqrt(std::max(problem.head_size, 1))));
  return problem;
}

// What the operators with a block table take in the same way.
template <typename Args>
void SetTableAndCap(Problem& problem, const Args& args, const Tensor& k, rt::Launch& launch) {
  if (const std::optional<Tensor> table = args.block_table) {
    problem.block_table = IntegersOf(table, launch);
    problem.block_size = Divisor(Size(k, 1));
    problem.capacity = Bounded(ops::CacheCapacity(k, table));
  }
  if (problem.blocks == 0) problem.capacity = 0;
  problem.key_end = problem.most_keys = problem.capacity;
  problem.softcap = static_cast<float>(args.softcap);
  problem.inverse_softcap = args.softcap > 0 ? static_cast<float>(1 / args.softcap) : 0;
}

int Reach(Index side) { return side < 0 ? kLongest : Bounded(side); }

template <typename Args>
Problem FlashProblemOf(const Args& args, const Tensor& q, const Tensor& k, const Tensor& v,
                       const Tensor& out, rt::Launch& launch) {
  Problem problem = ProblemOf(q, k, v, out, args.softmax_scale);
  SetTableAndCap(problem, args, k, launch);
  if (const auto& slopes = args.alibi_slopes) {
    problem.slopes = {static_cast<const float*>(slopes->data()),
                      slopes->ndim() == 2 ? slopes->stride(0) : 0, slopes->stride(-1)};
  }
  if (args.softmax_lse) {
    problem.log_sum_exp = HeadsOf(Unsqueeze(rt::Transpose(*args.softmax_lse, -1, -2), -1));
  }
  problem.left = Reach(args.window_size[0]);
  problem.right = args.causal ? 0 : Reach(args.window_size[1]);
  return problem;
}

// `pieces` counts what the grids are made of: up to 32 elements of a row of the output.
const char* DeclinesSize(const Tensor& out, const Tensor& k, Index capacity,
                         Index more_pieces = 0) {
  Index pieces = Extent(out, -1) / 32 + 1;
  for (Index axis = 0; axis + 1 < Rank(out); ++axis) {
    pieces = Index{Bounded(pieces)} * Bounded(Extent(out, axis));
  }
  const std::size_t longest_axis = *std::max_element(k.shape().begin(), k.shape().end());
  if (std::max(pieces + more_pieces, capacity) < kLongest && longest_axis < kLongest)
    return nullptr;
  return "takes fewer than 2^29 keys a sequence, and 2^29 runs of 32 output elements";
}

// A graph would replay the lengths that the host held at its capture.
const char* DeclinesCapture(bool reads_host, const rt::Launch& launch) {
  return reads_host && rt::PlatformRuntime(launch.device().type()).IsCapturing(launch.stream())
             ? "needs its lengths on the device during graph capture"
             : nullptr;
}

const char* DeclinesVarlen(const VarlenArgs& args, const rt::Launch& launch) {
  if (args.dropout_p > 0) return kDropout;
  const Index capacity = args.block_table ? ops::CacheCapacity(args.k, args.block_table) : 0;
  const Index spare_tiles = Count(args.cu_seqlens_q) * Size(args.q, 1);
  if (const char* reason = DeclinesSize(args.out, args.k, capacity, spare_tiles)) return reason;
  return DeclinesCapture(IsOnHost(args.cu_seqlens_q) || IsOnHost(args.cu_seqlens_k), launch);
}

void Varlen(const VarlenArgs& args, rt::Launch& launch) {
  const auto blocks = [&](const Tensor& x) { return args.block_table ? x : Unsqueeze(x, 0); };
  Problem problem = FlashProblemOf(args, Unsqueeze(args.q, 0), blocks(args.k), blocks(args.v),
                                   Unsqueeze(args.out, 0), launch);
  problem.sequences = Size(args.cu_seqlens_q, 0) - 1;
  problem.query_bounds = IntegersOf(args.cu_seqlens_q, launch);
  problem.key_bounds = IntegersOf(args.cu_seqlens_k, launch);
  problem.most_queries = std::min(problem.tokens, Bounded(args.max_seqlen_q));
  problem.most_keys = std::min(problem.capacity, Bounded(args.max_seqlen_k));
  Attend(problem, launch);
}

const char* DeclinesKvcache(const KvcacheArgs& args, const rt::Launch& launch) {
  const Index capacity = ops::CacheCapacity(args.k_cache, args.block_table);
  if (const char* reason = DeclinesSize(args.out, args.k_cache, capacity)) return reason;
  return DeclinesCapture(args.cache_seqlens && IsOnHost(*args.cache_seqlens), launch);
}

void WithKvcache(const KvcacheArgs& args, rt::Launch& launch) {
  const bool rotates = args.rotary_cos && args.rotary_sin && args.rotary_cos->numel() > 0;
  const Tensor q = rotates ? ScratchTensor(args.q.shape(), args.q.dtype(), launch) : args.q;
  Problem problem = FlashProblemOf(args, q, args.k_cache, args.v_cache, args.out, launch);
  problem.key_starts = IntegersOf(args.cache_leftpad, launch);
  problem.key_ends = IntegersOf(args.cache_seqlens, launch);
  problem.cache_rows = IntegersOf(args.cache_batch_idx, launch);
  problem.appended = Bounded(ops::AppendedKeyCount(args));
  if (args.cache_seqlen) {
    problem.key_end = Bounded(*args.cache_seqlen);
    problem.most_keys = problem.key_end + problem.appended;
  }
  if (args.k && args.v) {
    Appendage appendage;
    appendage.k = HeadsOf(*args.k);
    appendage.v = HeadsOf(*args.v);
    if (rotates) {
      appendage.q = HeadsOf(args.q);
      appendage.cos = HeadsOf(Unsqueeze(*args.rotary_cos, 1));
      appendage.sin = HeadsOf(Unsqueeze(*args.rotary_sin, 1));
      appendage.positions = Size(*args.rotary_cos, 0);
      appendage.pairs = Size(*args.rotary_cos, 1);
      appendage.interleaved = args.rotary_interleaved;
      appendage.queries_rotate_in_turn = ops::QueriesRotateInTurn(args);
    }
    Append(problem, appendage, launch);
  }
  Attend(problem, launch);
}

const char* DeclinesPaged(const PagedArgs& args, const rt::Launch& launch) {
  const Index capacity = ops::CacheCapacity(args.k_cache, args.block_table);
  const Index spare_tiles = Count(args.query_bounds) * Size(args.q, 1);
  if (const char* reason = DeclinesSize(args.out, args.k_cache, capacity, spare_tiles)) {
    return reason;
  }
  return DeclinesCapture(IsOnHost(args.query_bounds) || IsOnHost(args.key_counts), launch);
}

void Paged(const PagedArgs& args, rt::Launch& launch) {
  Problem problem = ProblemOf(Unsqueeze(args.q, 0), args.k_cache, args.v_cache,
                              Unsqueeze(args.out, 0), args.scale);
  SetTableAndCap(problem, args, args.k_cache, launch);
  problem.sequences = Size(args.key_counts, 0);
  problem.query_bounds = IntegersOf(args.query_bounds, launch);
  problem.key_ends = IntegersOf(args.key_counts, launch);
  problem.most_queries = std::min(problem.tokens, Bounded(args.max_queries.value_or(kLongest)));
  problem.most_keys = std::min(problem.capacity, Bounded(args.max_keys.value_or(kLongest)));
  problem.left = Reach(ops::KeysBehind(args));
  problem.right = 0;
  problem.sinks = ColumnOf(args.sinks);
  if (!IsFloat(problem.cache_dtype)) {
    problem.is_e5m2 = args.kv_cache_dtype == "fp8_e5m2";
    problem.k_scales = ColumnOf(args.k_scale);
    problem.v_scales = ColumnOf(args.v_scale);
  }
  Attend(problem, launch);
}

// Broadcast to the batch axes of `out`, as `[batch axes..., tokens, heads, elements]`.
Tensor Batched(const Tensor& tensor, const Tensor& out, std::size_t heads, std::size_t tokens,
               std::size_t elements) {
  Tensor::Shape shape = out.shape();
  shape[shape.size() - 3] = heads;
  shape[shape.size() - 2] = tokens;
  shape.back() = elements;
  return rt::Transpose(rt::Expand(tensor, shape), -2, -3);
}

// Batch axes that every tensor steps through as if they were one.
struct BatchRun {
  Index last_axis = 0;
  Index extent = 1;
  // The product of the batch axes after it.
  Index inner = 1;
};

BatchRun LongestRun(const std::vector<Tensor>& tensors) {
  BatchRun longest;
  BatchRun run;
  for (Index axis = Rank(tensors[0]) - 4; axis >= 0; --axis) {
    if (tensors[0].size(axis) == 1) continue;
    const bool continues =
        run.extent > 1 && std::all_of(tensors.begin(), tensors.end(), [&](const Tensor& x) {
          return x.stride(axis) == x.stride(run.last_axis) * run.extent;
        });
    if (!continues) run = {axis, 1, run.inner * run.extent};
    run.extent *= Extent(tensors[0], axis);
    if (run.extent > longest.extent) longest = run;
  }
  return longest;
}

const char* DeclinesDotProduct(const DotProductArgs& args, const rt::Launch& /*launch*/) {
  return args.dropout_p > 0 ? kDropout : DeclinesSize(args.out, args.key, 0);
}

void DotProduct(const DotProductArgs& args, rt::Launch& launch) {
  Tensor out = args.out;
  while (out.ndim() < 4) out = Unsqueeze(out, 0);
  const std::size_t heads = out.size(-3);
  const std::size_t queries = out.size(-2);
  const std::size_t key_heads = args.key.ndim() > 2 ? args.key.size(-3) : 1;
  const std::size_t keys = args.key.size(-2);
  std::vector<Tensor> all = {Batched(args.query, out, heads, queries, args.query.size(-1)),
                             Batched(args.key, out, key_heads, keys, args.key.size(-1)),
                             Batched(args.value, out, key_heads, keys, args.value.size(-1)),
                             rt::Transpose(out, -2, -3)};
  if (args.attn_mask) all.push_back(Batched(*args.attn_mask, out, heads, queries, keys));

  // Kernels see one batch axis. Any others that do not fold into it take a launch per entry.
  const BatchRun run = LongestRun(all);
  const Index batch = Count(out) / (Extent(out, -3) * Extent(out, -2) * Extent(out, -1));
  for (Index i = 0; i < batch / run.extent; ++i) {
    const Index first = i / run.inner * run.inner * run.extent + i % run.inner;
    const auto part = [&](const Tensor& x) {
      return Tensor(rt::Address(x, rt::OffsetOf(x, first, Rank(x) - 3)),
                    {static_cast<std::size_t>(run.extent), x.size(-3), x.size(-2), x.size(-1)},
                    x.dtype(), x.device(),
                    {x.stride(run.last_axis), x.stride(-3), x.stride(-2), x.stride(-1)});
    };
    Problem problem = ProblemOf(part(all[0]), part(all[1]), part(all[2]), part(all[3]), args.scale);
    problem.aligns_starts = true;
    if (args.is_causal) problem.right = 0;
    if (args.attn_mask) {
      problem.mask = HeadsOf(part(all[4]));
      problem.mask_dtype = args.attn_mask->dtype();
    }
    Attend(problem, launch);
  }
}

void AddAttentionKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<Varlen, DeclinesVarlen>());
  backend.kernels.push_back(ops::MakeKernel<WithKvcache, DeclinesKvcache>());
  backend.kernels.push_back(ops::MakeKernel<Paged, DeclinesPaged>());
  backend.kernels.push_back(ops::MakeKernel<DotProduct, DeclinesDotProduct>());
}

const Registration kRegistration(AddAttentionKernels);

}  // namespace
}  // namespace infini::gpu::attention
