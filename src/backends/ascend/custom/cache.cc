// Rotary embedding and cache writes, apart or together, in one launch.

#include <aclrtlaunch_infini_rotate_and_cache.h>

#include "backends/ascend/custom/launch.h"
#include "ops/args/reshape_and_cache_flash.h"
#include "ops/args/rotary_embedding.h"
#include "ops/args/rotate_and_cache.h"

namespace infini::ascend {
namespace {

constexpr Index kLargestHead = 2048;

// What an operator lacks is left out.
struct Job {
  // `[tokens, heads, size]`.
  std::optional<Tensor> query = {};
  std::optional<Tensor> key = {};
  std::optional<Tensor> value = {};
  std::optional<Tensor> positions = {};
  std::optional<Tensor> table = {};
  bool interleaved = false;
  bool inverse = false;
  std::optional<Tensor> slots = {};
  std::optional<Tensor> key_cache = {};
  std::optional<Tensor> value_cache = {};
};

Job JobOf(const ops::RotaryEmbeddingArgs& args) {
  const auto rotating = [&](Tensor x) {
    if (x.ndim() == 2) x = rt::SplitAxis(x, 1, Extent(x, 1) / args.head_size, args.head_size);
    return Narrow(x, -1, args.rope_dim_offset, Extent(args.cos_sin_cache, 1));
  };
  return {.query = rotating(args.query),
          .key = args.key ? std::optional(rotating(*args.key)) : std::nullopt,
          .positions = args.positions,
          .table = args.cos_sin_cache,
          .interleaved = !args.is_neox,
          .inverse = args.inverse};
}

Job JobOf(const ops::ReshapeAndCacheFlashArgs& args) {
  return {.key = args.key,
          .value = args.value,
          .slots = args.slot_mapping,
          .key_cache = args.key_cache,
          .value_cache = args.value_cache};
}

Job JobOf(const ops::RotateAndCacheArgs& args) {
  return {args.query,    args.key, args.value,        args.positions, args.cos_sin_cache,
          !args.is_neox, false,    args.slot_mapping, args.key_cache, args.value_cache};
}

// One copy moves several heads, over gaps of less than 4 GiB.
bool HasHeadsInOrder(const std::optional<Tensor>& x) {
  if (!x) return true;
  const Index gap = x->stride(-2) - Extent(*x, -1);
  return HasDenseRows(*x) && (x->size(-2) <= 1 || (gap >= 0 && gap < Index{1} << 30));
}

const char* Obstacle(const Job& job) {
  for (const auto* x : {&job.query, &job.key, &job.value, &job.key_cache, &job.value_cache}) {
    if (!HasHeadsInOrder(*x)) return "needs dense heads, in order";
    if (*x && (Extent(**x, -1) < 1 || Extent(**x, -1) > kLargestHead)) {
      return "takes heads of 1 to 2048 elements";
    }
  }
  if (job.table && (job.table->numel() == 0 || !HasDenseRows(*job.table))) {
    return "needs dense rows in cos_sin_cache";
  }
  if (job.key_cache && job.value_cache && job.key_cache->strides() != job.value_cache->strides()) {
    return "needs the same strides in both caches";
  }
  return nullptr;
}

template <typename Args>
void Move(const Args& args, Steps& steps) {
  const Job job = JobOf(args);
  const Tensor some = job.key ? *job.key : job.query.value();
  const auto extent = [](const std::optional<Tensor>& x, Index axis) {
    return x ? Extent(*x, axis) : 0;
  };
  const auto stride = [](const std::optional<Tensor>& x, Index axis) -> Index {
    return x ? x->stride(axis) : 0;
  };
  const auto dense = [&](const std::optional<Tensor>& x) { return x ? steps.Dense(*x) : some; };
  const Tensor positions = dense(job.positions);
  const Tensor slots = dense(job.slots);
  const Index tokens = Extent(some, 0);
  // Queries, keys and values each have a tile or more.
  const Index items =
      tokens * (job.query.has_value() + job.key.has_value() + job.value.has_value());
  if (items == 0) return;
  const std::optional<Tensor>& cache = job.key_cache;
  // clang-format off
  Start(ASCENDC(rotate_and_cache), steps.launch(), items,
        DataOf(job.query), DataOf(job.key), DataOf(job.value), DataOf(cache),
        DataOf(job.value_cache), positions.data(), DataOf(job.table), slots.data(), tokens,
        extent(job.query, 1), stride(job.query, 0), stride(job.query, 1),
        extent(job.key, 1), stride(job.key, 0), stride(job.key, 1),
        extent(job.value, 1), stride(job.value, 0), stride(job.value, 1),
        stride(cache, 0), stride(cache, 1), stride(cache, 2),
        extent(cache, 1), extent(cache, 0) * extent(cache, 1), extent(job.slots, 0),
        slots.element_size(), positions.element_size(),
        extent(job.table, 0), stride(job.table, 0), ElementTypeOf(job.table.value_or(some).dtype()),
        extent(job.table, 1), job.interleaved, job.inverse ? -1.0F : 1.0F,
        ElementTypeOf(some.dtype()), Extent(some, 2));
  // clang-format on
}

const char* DeclinesRotary(const ops::RotaryEmbeddingArgs& args, const rt::Launch& /*launch*/) {
  return args.positions.ndim() == 1 ? Obstacle(JobOf(args)) : "takes positions of one axis";
}

const char* DeclinesCache(const ops::ReshapeAndCacheFlashArgs& args, const rt::Launch& /*launch*/) {
  return args.kv_cache_dtype == "auto" ? Obstacle(JobOf(args)) : "cannot write fp8 caches";
}

const char* DeclinesBoth(const ops::RotateAndCacheArgs& args, const rt::Launch& /*launch*/) {
  return Obstacle(JobOf(args));
}

}  // namespace

Kernels CustomCacheKernels() {
  return {Offer<Move<ops::RotaryEmbeddingArgs>, DeclinesRotary>(),
          Offer<Move<ops::ReshapeAndCacheFlashArgs>, DeclinesCache>(),
          Offer<Move<ops::RotateAndCacheArgs>, DeclinesBoth>()};
}

}  // namespace infini::ascend
