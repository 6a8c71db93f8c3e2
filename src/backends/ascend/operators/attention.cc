// The FlashAttention operators on the vendor's fused kernel.

#include <aclnnop/aclnn_fused_infer_attention_score_v3.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <string>

#include "backends/ascend/operators/causal_mask.h"
#include "backends/ascend/operators/families.h"
#include "ops/args/flash_attn_varlen_func.h"
#include "ops/kv_lengths.h"
#include "runtime/declined.h"
#include "runtime/registry.h"

namespace infini::ascend {
namespace {

using VarlenArgs = ops::FlashAttnVarlenFuncArgs;
using KvcacheArgs = ops::FlashAttnWithKvcacheArgs;

constexpr Index kHeadSizeStep = 16;
constexpr Index kBlockSizeStep = 16;
constexpr Index kPrefillBlockSize = 128;
constexpr Index kLargestBatch = 4096;
constexpr const char* kBadLengths = "takes only lengths that fit the tensors";

// What the two operators pass differently.
struct Batch {
  // "TND" for sequences packed end to end, else "BSND".
  std::string layout;
  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> block_table;
  Tensor out;
  // Per sequence.
  Integers queries;
  Integers keys;
  // As the kernel wants them for `layout`.
  std::optional<Integers> query_argument;
  Integers key_argument;
};

template <typename Args>
bool IsCausal(const Args& args) {
  return args.causal || args.window_size[1] == 0;
}

// The limits that do not depend on the layout.
template <typename Args>
const char* Declines(const Args& args, const Tensor& k, const Tensor& v, const rt::Launch& launch) {
  if (args.q.dtype() == DataType::kFloat32) return "takes only float16 and bfloat16";
  if (args.alibi_slopes || args.softcap != 0 || args.softmax_lse) {
    return "has no ALiBi, soft cap or log-sum-exp";
  }
  if (args.window_size[0] >= 0 || (args.window_size[1] > 0 && !args.causal)) {
    return "has no sliding window";
  }
  if (args.softmax_scale.value_or(1) <= 0) return "takes only a positive softmax_scale";
  if (k.numel() == 0) return "needs a key";
  const Index heads = Extent(args.q, -2);
  if (heads > 256 || heads / Extent(k, -2) > 64) {
    return "takes at most 256 heads, and 64 for each key head";
  }
  if (args.block_table) {
    if (!k.IsContiguous() || !v.IsContiguous()) return "reads dense paged caches only";
    if (Extent(k, -2) * Extent(k, -1) > 65535) return "takes at most 65535 elements per token";
    if (Extent(k, 1) % kBlockSizeStep != 0) return "takes only blocks of a multiple of 16 tokens";
  }
  if (rt::PlatformRuntime(launch.device().type()).IsCapturing(launch.stream())) {
    return "reads lengths on the host, so it cannot be captured in a graph";
  }
  return nullptr;
}

// Lengths that were on the device have passed no check. The composed slot reports bad ones.
template <typename Args>
void CheckLengths(const Args& args, const Batch& batch) {
  Index blocks = 0;
  for (std::size_t b = 0; b < batch.keys.size(); ++b) {
    const Index keys = batch.keys[b];
    if (batch.queries[b] < 1 || keys < (IsCausal(args) ? batch.queries[b] : 1)) {
      throw rt::Declined("needs a query in each sequence, and a key for each query");
    }
    if (!args.block_table) continue;
    if (keys > ops::CacheCapacity(batch.k, args.block_table)) throw rt::Declined(kBadLengths);
    blocks += (keys - 1) / Extent(batch.k, 1) + 1;
  }
  if (blocks > Extent(batch.k, 0)) {
    throw rt::Declined("needs as many blocks in the cache as the sequences use together");
  }
}

template <typename Args>
void Attend(const Args& args, Batch batch, Steps& steps) {
  constexpr Index kUnlimited = INT32_MAX;
  constexpr Index kNoMask = 0;
  constexpr Index kCausalFromTheEnd = 3;
  constexpr std::nullptr_t kNone = nullptr;
  const Index key_heads = Extent(batch.k, -2);
  const Index head_size = Extent(batch.k, -1);
  std::optional<Tensor> table;
  Index block_size = 0;
  if (batch.block_table) {
    // The kernel checks no block number.
    const Tensor blocks = steps.Clamp(*batch.block_table, Extent(batch.k, 0));
    table = Reshape(blocks, {Extent(*batch.block_table, 0), Extent(*batch.block_table, 1)});
    block_size = Extent(batch.k, 1);
  }
  const auto list = [&](const Tensor& x) {
    return ListOf{table ? Reshape(x, {Extent(x, 0), block_size, key_heads * head_size})
                        : steps.Dense(x)};
  };
  std::optional<Tensor> mask;
  if (IsCausal(args) && std::ranges::max(batch.queries) > 1) mask = CausalMask(batch.q.device());
  const double scale = args.softmax_scale.value_or(1 / std::sqrt(head_size));
  steps.Into(batch.out, [&](const Tensor& out) {
    // clang-format off
    steps.Run(ACLNN(FusedInferAttentionScoreV3), steps.Dense(batch.q), list(batch.k), list(batch.v),
              /*pseShift=*/kNone, mask, batch.query_argument, batch.key_argument,
              kNone, kNone, kNone, kNone, kNone, kNone, kNone,  // Quantisation.
              table, /*queryPaddingSize=*/kNone, /*kvPaddingSize=*/kNone,
              kNone, kNone, kNone, kNone,  // Quantised keys and values.
              kNone, kNone, kNone,  // A shared prefix.
              kNone, kNone, kNone,  // Separate rotary parts.
              Extent(batch.q, -2), scale, kUnlimited, kUnlimited, batch.layout.data(), key_heads,
              mask ? kCausalFromTheEnd : kNoMask, /*innerPrecise=*/0, block_size,
              /*antiquantMode=*/0, /*softmaxLseFlag=*/false, /*keyAntiquantMode=*/0,
              /*valueAntiquantMode=*/0, Out{out}, /*softmaxLse=*/kNone);
    // clang-format on
  });
}

// From prefix sums: where each sequence ends, and its length.
std::pair<Integers, Integers> EndsAndLengths(const Integers& sums, Index longest) {
  const Integers ends(sums.begin() + 1, sums.end());
  Integers lengths(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), lengths.begin());
  if (sums.front() != 0 || std::ranges::max(lengths) > longest) throw rt::Declined(kBadLengths);
  return {ends, lengths};
}

// Each sequence of a TND batch by itself, as BSND.
void AttendApart(const VarlenArgs& args, const Batch& packed, Steps& steps) {
  // The output stays untouched until CANN has taken every sequence.
  const Tensor out = steps.Temp(packed.out.shape(), packed.out.dtype());
  Index first_query = 0;
  Index first_key = 0;
  for (Index b = 0; b < std::ssize(packed.keys); ++b) {
    const Index queries = packed.queries[b];
    const Index keys = packed.keys[b];
    const auto per_query = [&](const Tensor& x) {
      return rt::Unsqueeze(Narrow(x, 0, first_query, queries), 0);
    };
    const auto per_key = [&](const Tensor& x) {
      return packed.block_table ? x : rt::Unsqueeze(Narrow(x, 0, first_key, keys), 0);
    };
    std::optional<Tensor> table;
    if (packed.block_table) table = Narrow(*packed.block_table, 0, b, 1);
    Attend(args,
           {"BSND", per_query(packed.q), per_key(packed.k), per_key(packed.v), table,
            per_query(out), Integers{queries}, Integers{keys}, std::nullopt, Integers{keys}},
           steps);
    first_query += queries;
    first_key += keys;
  }
  steps.Copy(out, packed.out);
}

void Varlen(const VarlenArgs& args, Steps& steps) {
  const auto [query_ends, queries] =
      EndsAndLengths(steps.Read(args.cu_seqlens_q), args.max_seqlen_q);
  const auto [key_ends, keys] = EndsAndLengths(steps.Read(args.cu_seqlens_k), args.max_seqlen_k);
  if (query_ends.back() != Extent(args.q, 0)) throw rt::Declined(kBadLengths);
  Batch batch{"TND",    args.q,  args.k, args.v,     args.block_table,
              args.out, queries, keys,   query_ends, keys};
  if (!args.block_table) {
    if (key_ends.back() > Extent(args.k, 0)) throw rt::Declined(kBadLengths);
    batch.k = Narrow(args.k, 0, 0, key_ends.back());
    batch.v = Narrow(args.v, 0, 0, key_ends.back());
    batch.key_argument = key_ends;
  }
  CheckLengths(args, batch);
  try {
    Attend(args, batch, steps);
  } catch (const rt::Declined&) {
    // Some releases take TND only with head sizes of 64, 128 and 192, or only without paging.
    if (args.block_table && Extent(args.k, 1) != kPrefillBlockSize) throw;
    AttendApart(args, batch, steps);
  }
}

const char* DeclinesVarlen(const VarlenArgs& args, const rt::Launch& launch) {
  if (args.dropout_p > 0) return "has no dropout";
  const Index sequences = Count(args.cu_seqlens_q) - 1;
  if (sequences < 1 || sequences > kLargestBatch) return "takes from 1 to 4096 sequences";
  const Index head_size = Extent(args.q, -1);
  if (head_size % kHeadSizeStep != 0 || head_size > 256) {
    return "takes only head sizes that are multiples of 16, up to 256";
  }
  if (args.block_table && Extent(args.k, 1) > kPrefillBlockSize) {
    return "takes blocks of at most 128 tokens";
  }
  return Declines(args, args.k, args.v, launch);
}

void WithKvcache(const KvcacheArgs& args, Steps& steps) {
  const Index count = Extent(args.q, 0);
  const Index capacity = ops::CacheCapacity(args.k_cache, args.block_table);
  const Integers keys = args.cache_seqlens ? steps.Read(*args.cache_seqlens)
                                           : Integers(count, ops::CachedKeyEnd(args, 0));
  if (std::ranges::max(keys) > capacity) throw rt::Declined(kBadLengths);
  const auto used = [&](const Tensor& cache) {
    return args.block_table ? cache : Narrow(cache, 0, 0, count);
  };
  const Integers queries(count, Extent(args.q, 1));
  const Batch batch{"BSND",
                    args.q,
                    used(args.k_cache),
                    used(args.v_cache),
                    args.block_table,
                    args.out,
                    queries,
                    keys,
                    std::nullopt,
                    keys};
  CheckLengths(args, batch);
  Attend(args, batch, steps);
}

const char* DeclinesKvcache(const KvcacheArgs& args, const rt::Launch& launch) {
  if (args.k) return "appends no keys";
  if (args.cache_batch_idx || args.cache_leftpad) return "has no cache_batch_idx or cache_leftpad";
  if (Extent(args.q, 0) > kLargestBatch) return "takes at most 4096 sequences";
  const Index head_size = Extent(args.q, -1);
  const Index block_size = args.block_table ? Extent(args.k_cache, 1) : 0;
  if (head_size > 512 || block_size > 512) return "takes head and block sizes of at most 512";
  if (Extent(args.q, 1) > 1 &&
      (head_size % kHeadSizeStep != 0 || block_size % kPrefillBlockSize != 0)) {
    return "needs, for several queries, multiples of 16 as head size and of 128 as block size";
  }
  return Declines(args, args.k_cache, args.v_cache, launch);
}

}  // namespace

Kernels AttentionKernels() {
  return {Offer<Varlen, DeclinesVarlen>(), Offer<WithKvcache, DeclinesKvcache>()};
}

}  // namespace infini::ascend
