#include "backends/ascend/operators/fused_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "backends/ascend/error.h"
#include "backends/ascend/graph.h"
#include "backends/ascend/operators/causal_mask.h"
#include "backends/ascend/runtime.h"
#include "ops/kv_lengths.h"
#include "runtime/declined.h"
#include "runtime/fail.h"

#if INFINI_ASCEND_ATTENTION == 3
#include <aclnnop/aclnn_fused_infer_attention_score_v3.h>
#define FUSED_ATTENTION ACLNN(FusedInferAttentionScoreV3)
#define PLAN_FOR_ANY_LENGTHS aclnnFusedInferAttentionScoreV3GetMaxWorkspaceSize
#elif INFINI_ASCEND_ATTENTION == 4
#include <aclnnop/aclnn_fused_infer_attention_score_v4.h>
#define FUSED_ATTENTION ACLNN(FusedInferAttentionScoreV4)
#define PLAN_FOR_ANY_LENGTHS aclnnFusedInferAttentionScoreV4GetMaxWorkspaceSize
#else
#include <aclnnop/aclnn_fused_infer_attention_score_v5.h>
#define FUSED_ATTENTION ACLNN(FusedInferAttentionScoreV5)
#define PLAN_FOR_ANY_LENGTHS aclnnFusedInferAttentionScoreV5GetMaxWorkspaceSize
#endif

// It is in no header. Where a release lacks it, its address is null.
extern "C" __attribute__((
    weak, visibility("default"))) std::remove_pointer_t<decltype(FUSED_ATTENTION.plan)>
    PLAN_FOR_ANY_LENGTHS;

namespace infini::ascend {
namespace {

constexpr Index kSizeStep = 16;
constexpr Index kPrefillBlockSize = 128;
constexpr Index kLargestPackedHead = 256;

// One call's arguments, all dense.
struct Call {
  Attention attention;
  std::string layout;
  Index key_heads = 0;
  Index block_size = 0;
  std::optional<Tensor> mask = {};
  std::optional<Integers> query_ends = {};
};

template <typename Use>
auto WithArguments(Call& call, const Use& use) {
  constexpr Index kUnlimited = INT32_MAX;
  constexpr Index kNoMask = 0;
  constexpr Index kCausalFromTheEnd = 3;
  constexpr Index kBand = 4;
  constexpr std::nullptr_t kNone = nullptr;
  const Attention& a = call.attention;
  const bool is_band = a.behind >= 0;
  // clang-format off
  return use(a.q, ListOf{a.k}, ListOf{a.v}, /*pseShift=*/kNone, call.mask, call.query_ends, a.keys,
             kNone, kNone, kNone, kNone, kNone, kNone, kNone,  // Quantisation.
             a.block_table, /*queryPaddingSize=*/kNone, /*kvPaddingSize=*/kNone,
             kNone, kNone, kNone, kNone,  // Quantised keys and values.
             kNone, kNone, kNone,  // A shared prefix.
             a.q_rope, a.k_rope, /*keyRopeAntiquantScale=*/kNone,
#if INFINI_ASCEND_ATTENTION >= 4
             /*dequantScaleQuery=*/kNone, a.sinks,
#endif
#if INFINI_ASCEND_ATTENTION >= 5
             /*qStartIdx=*/kNone, /*kvStartIdx=*/kNone,
#endif
             Extent(a.q, -2), a.scale.value_or(1), is_band ? a.behind : kUnlimited,
             is_band ? 0 : kUnlimited, call.layout.data(), call.key_heads,
             is_band ? kBand : call.mask ? kCausalFromTheEnd : kNoMask, /*innerPrecise=*/0,
             call.block_size, /*antiquantMode=*/0, /*softmaxLseFlag=*/false,
             /*keyAntiquantMode=*/0, /*valueAntiquantMode=*/0,
#if INFINI_ASCEND_ATTENTION >= 4
             /*queryQuantMode=*/0,
#endif
#if INFINI_ASCEND_ATTENTION >= 5
             /*pseType=*/0,
#endif
             Out{a.out}, /*softmaxLse=*/kNone);
  // clang-format on
}

// Only the kernel for packed sequences has these for a single query too.
bool NeedsPacking(const Attention& a) { return a.behind >= 0 || a.sinks; }

bool CanGoApart(const Attention& a) {
  return a.q.ndim() == 3 && !NeedsPacking(a) && !a.q_rope &&
         (!a.block_table || Extent(a.k, 1) % kPrefillBlockSize == 0);
}

// Lengths that were on the device have passed no check. The composed slot reports bad ones.
void CheckLengths(const Attention& a, Index capacity) {
  for (std::size_t b = 0; b < a.keys.size(); ++b) {
    if (a.queries[b] < 1 || a.keys[b] < (a.causal ? a.queries[b] : 1)) {
      throw rt::Declined("needs a query in each sequence, and a key for each query");
    }
    if (a.keys[b] > capacity) throw rt::Declined(kBadLengths);
  }
}

// A graph plans the call afresh for each launch, with the lengths of that moment.
void Capture(Steps& steps, Call call, const Tensor& pinned_keys) {
  Graph& graph = *CapturingGraph(steps.launch().stream());
  if (&PLAN_FOR_ANY_LENGTHS == nullptr) {
    throw rt::Declined("cannot be captured: this CANN gives no workspace size for all lengths");
  }
  const std::span<char> workspace = graph.Workspace(WithArguments(call, [&](const auto&... all) {
    return steps.WorkspaceSize(Phases{&PLAN_FOR_ANY_LENGTHS, nullptr, FUSED_ATTENTION.name},
                               all...);
  }));
  graph.AddRenewed([call = std::move(call), pinned_keys, workspace](void* stream) mutable {
    Attention& a = call.attention;
    for (Index b = 0; b < Count(pinned_keys); ++b) {
      a.keys[b] = rt::IndexAt(pinned_keys, b);
      const Index capacity = ops::CacheCapacity(a.k, a.block_table);
      if (a.keys[b] >= a.queries[b] && a.keys[b] <= capacity) continue;
      FailValue("key_counts of a captured paged_attention must be from ", a.queries[b], " to ",
                capacity, ", but one is ", a.keys[b]);
    }
    WithArguments(call,
                  [&](const auto&... all) { RunIn(workspace, stream, FUSED_ATTENTION, all...); });
  });
}

void AttendAtOnce(Steps& steps, const Attention& given) {
  const bool packs = given.q.ndim() == 3 || NeedsPacking(given);
  Call call{given, packs ? "TND" : "BSND", Extent(given.k, -2)};
  Attention& a = call.attention;
  const auto laid_out = [&](const Tensor& dense) {
    const Index row = Extent(dense, -2) * Extent(dense, -1);
    return packs ? Reshape(dense, {Count(dense) / row, Extent(dense, -2), Extent(dense, -1)})
                 : dense;
  };
  a.scale = a.scale.value_or(1 / std::sqrt(Extent(a.q, -1)));
  a.q = laid_out(steps.Dense(a.q));
  if (a.q_rope) a.q_rope = laid_out(*a.q_rope);
  if (a.sinks) a.sinks = steps.Dense(*a.sinks, a.q.dtype());
  if (a.block_table) {
    // The kernel checks no block number.
    a.block_table = Reshape(steps.Clamp(*a.block_table, Extent(a.k, 0)),
                            {Extent(*a.block_table, 0), Extent(*a.block_table, 1)});
    call.block_size = Extent(a.k, 1);
    const auto paged = [&](const Tensor& x) {
      return Reshape(x, {Extent(x, 0), call.block_size, call.key_heads * Extent(x, 3)});
    };
    a.k = paged(a.k);
    a.v = paged(a.v);
    if (a.k_rope) a.k_rope = paged(*a.k_rope);
  } else {
    a.k = steps.Dense(a.k);
    a.v = steps.Dense(a.v);
    if (packs) std::partial_sum(a.keys.begin(), a.keys.end(), a.keys.begin());
  }
  if (packs) {
    std::partial_sum(a.queries.begin(), a.queries.end(),
                     std::back_inserter(call.query_ends.emplace()));
  }
  if (a.behind >= 0 || (a.causal && std::ranges::max(a.queries) > 1)) {
    call.mask = CausalMask(a.q.device());
  }
  steps.Into(given.out, [&](const Tensor& out) {
    a.out = laid_out(out);
    if (given.pinned_keys) return Capture(steps, call, *given.pinned_keys);
    WithArguments(call, [&](const auto&... all) { steps.Run(FUSED_ATTENTION, all...); });
  });
}

// Each packed sequence by itself, in the other layout.
void AttendApart(Steps& steps, const Attention& packed) {
  // The output stays untouched until CANN has taken every sequence.
  const Tensor out = steps.Temp(packed.out.shape(), packed.out.dtype());
  Index first_query = 0;
  Index first_key = 0;
  for (Index b = 0; b < std::ssize(packed.keys); ++b) {
    const auto rows = [](const Tensor& x, Index first, Index count) {
      return rt::Unsqueeze(Narrow(x, 0, first, count), 0);
    };
    Attention one = packed;
    one.queries = {packed.queries[b]};
    one.keys = {packed.keys[b]};
    one.q = rows(packed.q, first_query, one.queries[0]);
    one.out = rows(out, first_query, one.queries[0]);
    if (packed.pinned_keys) one.pinned_keys = Narrow(*packed.pinned_keys, 0, b, 1);
    if (packed.block_table) {
      one.block_table = Narrow(*packed.block_table, 0, b, 1);
    } else {
      one.k = rows(packed.k, first_key, one.keys[0]);
      one.v = rows(packed.v, first_key, one.keys[0]);
    }
    AttendAtOnce(steps, one);
    first_query += one.queries[0];
    first_key += one.keys[0];
  }
  steps.Copy(out, packed.out);
}

const char* PagingObstacle(const Attention& a) {
  if (!a.k.IsContiguous() || !a.v.IsContiguous()) return "reads dense paged caches only";
  if (Extent(a.k, -2) * Extent(a.k, -1) > 65535) return "takes at most 65535 elements per token";
  const Index block_size = Extent(a.k, 1);
  if (block_size % kSizeStep != 0 || block_size > 512) {
    return "takes only blocks of a multiple of 16 tokens, up to 512";
  }
  return nullptr;
}

const char* LayoutObstacle(const Attention& a) {
  const Index head_size = Extent(a.q, -1);
  if (head_size > 512) return "takes head sizes of at most 512";
  const bool packs = a.q.ndim() == 3 || NeedsPacking(a);
  if (!packs && Extent(a.q, 1) == 1) return nullptr;
  if (head_size % kSizeStep != 0) return "needs a head size that is a multiple of 16 here";
  if (!packs) {
    const bool fits = !a.block_table || Extent(a.k, 1) % kPrefillBlockSize == 0;
    return fits ? nullptr : "needs, for several queries, a multiple of 128 as block size";
  }
  if (a.q.ndim() == 4 && !a.block_table) return "has a sliding window only for a paged cache";
  if (head_size > kLargestPackedHead && !a.q_rope && !CanGoApart(a)) {
    return "takes head sizes of at most 256 here";
  }
  if (a.sinks && (INFINI_ASCEND_ATTENTION < 4 || head_size > 128)) {
    return "has sinks only in CANN's later entry points, for head sizes up to 128";
  }
  return nullptr;
}

}  // namespace

const char* Obstacle(const Attention& a) {
  // Its entry points and their limits are others.
  static const bool is_950 = SocName().starts_with("Ascend950");
  if (is_950) return "has no fused attention on a 950";
  if (a.q.dtype() == DataType::kFloat32) return "takes only float16 and bfloat16";
  if (a.scale.value_or(1) <= 0) return "takes only a positive scale";
  if (a.behind >= 0 && !a.causal) return "has a sliding window only for causal attention";
  if (a.k.numel() == 0) return "needs a key";
  const Index heads = Extent(a.q, -2);
  if (heads > 256 || heads / Extent(a.k, -2) > (a.q_rope ? 128 : 64)) {
    return "takes at most 256 heads, and 64 for each key head";
  }
  const char* obstacle = a.block_table ? PagingObstacle(a) : nullptr;
  return obstacle != nullptr ? obstacle : LayoutObstacle(a);
}

void Attend(Steps& steps, const Attention& a) {
  const bool has_rows = a.block_table || a.q.ndim() == 4;
  CheckLengths(a, has_rows ? ops::CacheCapacity(a.k, a.block_table) : Extent(a.k, 0));
  if (CanGoApart(a) && Extent(a.q, -1) > kLargestPackedHead) return AttendApart(steps, a);
  try {
    AttendAtOnce(steps, a);
  } catch (const rt::Declined&) {
    // Some releases take packed sequences only at a few head sizes, or only without paging.
    if (!CanGoApart(a)) throw;
    AttendApart(steps, a);
  }
}

Integers LengthsOf(const Integers& sums, Index longest) {
  Integers lengths(sums.size());
  std::adjacent_difference(sums.begin(), sums.end(), lengths.begin());
  if (sums.front() != 0 || std::ranges::max(lengths) > longest) throw rt::Declined(kBadLengths);
  lengths.erase(lengths.begin());
  return lengths;
}

}  // namespace infini::ascend
