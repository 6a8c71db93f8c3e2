// Rotary embedding and cache writes.

#include <aclnnop/aclnn_argmax.h>
#include <aclnnop/aclnn_eq_tensor.h>
#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_mul.h>
#include <aclnnop/aclnn_rotary_position_embedding.h>
#include <aclnnop/aclnn_s_where.h>

#include <optional>
#include <utility>
#include <vector>

#include "backends/ascend/operators/families.h"
#include "ops/args/reshape_and_cache_flash.h"
#include "ops/args/rotary_embedding.h"

namespace infini::ascend {
namespace {

using RotaryArgs = ops::RotaryEmbeddingArgs;
using CacheArgs = ops::ReshapeAndCacheFlashArgs;

constexpr DataType kFloat = DataType::kFloat32;

// `[..., heads, R]`: the elements of the query or the key that rotate.
Tensor Rotating(const RotaryArgs& args, Tensor heads) {
  if (heads.ndim() == args.positions.ndim() + 1) {
    heads = rt::SplitAxis(heads, -1, Extent(heads, -1) / args.head_size, args.head_size);
  }
  return Narrow(heads, -1, args.rope_dim_offset, Extent(args.cos_sin_cache, 1));
}

// Those of the query and of the key; as one tensor where they are neighbours, as in a fused QKV.
std::vector<Tensor> RotatingParts(const RotaryArgs& args) {
  const Tensor query = Rotating(args, args.query);
  if (!args.key) return {query};
  const Tensor key = Rotating(args, *args.key);
  if (key.strides() == query.strides() &&
      key.data() == rt::Address(query, Extent(query, -2) * query.stride(-2))) {
    return {Narrow(query, -2, 0, Extent(query, -2) + Extent(key, -2))};
  }
  return {query, key};
}

Index HeadCount(const std::vector<Tensor>& parts) {
  Index count = 0;
  for (const Tensor& part : parts) count += Extent(part, -2);
  return count;
}

// f32 `[1, tokens, 1, R]` each: a cosine and a sine for both elements of every pair.
std::pair<Tensor, Tensor> Angles(const RotaryArgs& args, Steps& steps) {
  const Tensor& table = args.cos_sin_cache;
  const Index width = Extent(table, 1);
  const Tensor rows = steps.Gather(table, steps.Clamp(args.positions, Extent(table, 0)));
  const Tensor angles = steps.Temp({2, 1, rows.size(0), 1, rows.size(1)}, kFloat);
  const Tensor once = rt::Transpose(rt::SplitAxis(rows, 1, 2, width / 2), 0, 1);
  const Index tokens = Extent(rows, 0);
  if (args.is_neox) {
    steps.Copy(rt::Unsqueeze(once, 2), Reshape(angles, {2, tokens, 2, width / 2}));
  } else {
    steps.Copy(rt::Unsqueeze(once, 3), Reshape(angles, {2, tokens, width / 2, 2}));
  }
  if (args.inverse) steps.Run(ACLNN(Muls), angles[1], ScalarFor{kFloat, -1}, Out{angles[1]});
  return {angles[0], angles[1]};
}

// In f32, since aclnn wants the angles in the dtype of the heads.
void RotaryEmbedding(const RotaryArgs& args, Steps& steps) {
  constexpr Index kHalves = 0;
  constexpr Index kNeighbours = 1;
  const std::vector<Tensor> parts = RotatingParts(args);
  const Index count = HeadCount(parts);
  Tensor::Shape shape = parts.front().shape();
  shape[shape.size() - 2] = count;
  const Tensor heads = steps.Temp(shape, kFloat);
  const Tensor rotated = steps.Temp(shape, kFloat);
  const auto share = [&](const Tensor& all, const Tensor& part) {
    return Narrow(all, -2, &part == parts.data() ? 0 : count - Extent(part, -2), Extent(part, -2));
  };
  const auto batched = [&](const Tensor& all) {
    return Reshape(all, {1, Count(args.positions), count, Extent(all, -1)});
  };
  const auto [cos, sin] = Angles(args, steps);
  for (const Tensor& part : parts) steps.Copy(part, share(heads, part));
  steps.Run(ACLNN(RotaryPositionEmbedding), batched(heads), cos, sin,
            args.is_neox ? kHalves : kNeighbours, Out{batched(rotated)});
  for (const Tensor& part : parts) steps.Copy(share(rotated, part), part);
}

const char* DeclinesRotary(const RotaryArgs& args, const rt::Launch& /*launch*/) {
  if (args.cos_sin_cache.numel() == 0) return "takes no empty cos_sin_cache";
  if (Extent(args.cos_sin_cache, 1) >= 896) return "rotates fewer than 896 elements of a head";
  const auto heads = [&](const Tensor& x) { return Extent(Rotating(args, x), -2); };
  const Index count = heads(args.query) + (args.key ? heads(*args.key) : 0);
  return count >= 1000 ? "rotates fewer than 1000 heads" : nullptr;
}

// `a` for the tokens that `chosen [T]` marks, else `b`, which broadcasts.
Tensor Choose(Steps& steps, const Tensor& chosen, const Tensor& a, const Tensor& b) {
  Integers shape(a.ndim(), 1);
  shape[0] = Count(chosen);
  Tensor out = steps.Temp(a.shape(), a.dtype());
  steps.Run(ACLNN(SWhere), Reshape(chosen, shape), steps.Readable(a), b, Out{out});
  return out;
}

// No scatter of aclnn is documented to skip a slot. So a token without one rewrites a row of the
// cache with what it holds. That could undo another token's write; so if there is a token with a
// slot, those without repeat its write instead.
void ReshapeAndCacheFlash(const CacheArgs& args, Steps& steps) {
  if (args.slot_mapping.numel() == 0) return;
  const Index tokens = Count(args.slot_mapping);
  const Index capacity = Extent(args.key_cache, 0) * Extent(args.key_cache, 1);
  const Tensor slots = steps.Dense(args.slot_mapping);
  const Tensor nearest = steps.Clamp(slots, capacity);
  const Tensor has_slot = steps.Temp(slots.shape(), DataType::kBool);
  steps.Run(ACLNN(EqTensor), slots, nearest, Out{has_slot});

  const Tensor model = steps.Temp({1}, DataType::kInt64);
  if (tokens > 1) steps.Run(ACLNN(ArgMax), steps.Dense(has_slot, kFloat), 0, true, Out{model});
  const auto repeating = [&](const Tensor& own) {
    return tokens > 1 ? Choose(steps, has_slot, own, steps.Gather(own, model)) : own;
  };
  const Tensor targets = repeating(nearest);
  const auto by_slot = [&](const Tensor& cache) {
    return Reshape(cache, {capacity, Extent(cache, 2), Extent(cache, 3)});
  };
  const auto rows = [&](const Tensor& source, const Tensor& cache) {
    const Tensor held = steps.Gather(by_slot(cache), nearest);
    return repeating(Choose(steps, has_slot, Narrow(source, 0, 0, tokens), held));
  };
  const Tensor keys = rows(args.key, args.key_cache);
  const Tensor values = rows(args.value, args.value_cache);
  steps.Run(ACLNN(InplaceIndexCopy), Out{by_slot(args.key_cache)}, 0, targets, keys);
  steps.Run(ACLNN(InplaceIndexCopy), Out{by_slot(args.value_cache)}, 0, targets, values);
}

const char* DeclinesCache(const CacheArgs& args, const rt::Launch& /*launch*/) {
  if (args.kv_cache_dtype != "auto") return "cannot write fp8 caches";
  const bool is_dense = args.key_cache.IsContiguous() && args.value_cache.IsContiguous();
  return is_dense ? nullptr : "writes dense caches only";
}

}  // namespace

Kernels CacheKernels() {
  return {Offer<RotaryEmbedding, DeclinesRotary>(), Offer<ReshapeAndCacheFlash, DeclinesCache>()};
}

}  // namespace infini::ascend
