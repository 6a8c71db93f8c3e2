// Rotary embedding and cache writes.

#include "ops/args/reshape_and_cache.h"
#include "ops/args/reshape_and_cache_flash.h"
#include "ops/args/rotary_embedding.h"
#include "ops/args/rotate_and_cache.h"
#include "ops/compositions/forms.h"
#include "ops/compositions/rotate.h"

namespace infini::ops::compose {
namespace {

void RotaryEmbedding(const RotaryEmbeddingArgs& args, Composer& c) {
  const Index pairs = Extent(args.cos_sin_cache, 1) / 2;
  if (pairs == 0) return;
  std::vector<Index> shape(args.positions.shape().begin(), args.positions.shape().end());
  shape.insert(shape.end(), {1, 2 * pairs});
  const Tensor angles = Reshape(c.Gather(args.cos_sin_cache, args.positions), shape);
  const Tensor cos = c.Float(Narrow(angles, -1, 0, pairs));
  Tensor sin = c.Float(Narrow(angles, -1, pairs, pairs));
  if (args.inverse) sin = c.Scale(sin, -1);
  const auto rotate = [&](Tensor heads) {
    if (heads.ndim() < shape.size()) {
      heads = rt::SplitAxis(heads, -1, Extent(heads, -1) / args.head_size, args.head_size);
    }
    Rotate(c, Narrow(heads, -1, args.rope_dim_offset, 2 * pairs), cos, sin, !args.is_neox);
  };
  rotate(args.query);
  if (args.key) rotate(*args.key);
}

// Copies each run of consecutive slots. `source` is `[T, ...]` and `cache` is `[NB, BS, ...]`.
void WriteRuns(Composer& c, const Tensor& source, const Tensor& host_slots, const Tensor& cache) {
  const Index block_size = Extent(cache, 1);
  const Index tokens = Count(host_slots);
  for (Index token = 0, count = 1; token < tokens; token += count, count = 1) {
    const Index slot = IndexAt(host_slots, token);
    if (slot < 0 || slot >= Extent(cache, 0) * block_size) continue;
    while (token + count < tokens && (slot + count) % block_size != 0 &&
           IndexAt(host_slots, token + count) == slot + count) {
      ++count;
    }
    c.Store(Narrow(source, 0, token, count),
            Narrow(cache[slot / block_size], 0, slot % block_size, count));
  }
}

bool CanScatter(const ReshapeAndCacheFlashArgs& args) {
  // Token numbers and slots pass through f32 and int32.
  return args.key_cache.IsContiguous() && args.value_cache.IsContiguous() &&
         Count(args.slot_mapping) <= Index{1} << 24 &&
         Extent(args.key_cache, 0) * Extent(args.key_cache, 1) <= INT32_MAX;
}

// The vendors' scatters cannot skip an index. So a token to be skipped repeats the write of the
// last one that is not, and if there is none, a row of the cache is written back unchanged.
void ScatterTokens(const ReshapeAndCacheFlashArgs& args, Composer& c) {
  const Tensor slots = c.Dense(args.slot_mapping);
  const Index capacity = Extent(args.key_cache, 0) * Extent(args.key_cache, 1);
  const Tensor none = c.Constant(-1);
  Tensor tokens = c.Float(c.Iota(0, Count(slots)));
  tokens = c.Where(c.Less(slots, c.Constant(0, slots.dtype())), none, tokens);
  tokens = c.Where(c.Less(slots, c.Constant(capacity, slots.dtype())), tokens, none);
  const Tensor last = c.Max(tokens);
  const Tensor writes_any = c.Less(none, last);
  tokens = c.Convert(c.Where(c.Less(none, tokens), tokens, last), DataType::kInt32);
  const Tensor targets = c.Gather(slots, tokens);
  const auto write = [&](const Tensor& source, const Tensor& cache) {
    const Composer::Scope scope(c);
    const Tensor rows = Reshape(cache, {capacity, Extent(cache, 2), Extent(cache, 3)});
    const Tensor unchanged = c.Gather(rows, Narrow(targets, 0, 0, 1));
    c.Scatter(c.Where(writes_any, c.Gather(source, tokens), unchanged), targets, rows);
  };
  write(args.key, args.key_cache);
  write(args.value, args.value_cache);
}

void ReshapeAndCacheFlash(const ReshapeAndCacheFlashArgs& args, Composer& c) {
  if (Count(args.slot_mapping) == 0) return;
  if (CanScatter(args)) return ScatterTokens(args, c);
  const Tensor slots = c.OnHost(args.slot_mapping);
  WriteRuns(c, args.key, slots, args.key_cache);
  WriteRuns(c, args.value, slots, args.value_cache);
}

void ReshapeAndCache(const ReshapeAndCacheArgs& args, Composer& c) {
  const Tensor slots = c.OnHost(args.slot_mapping);
  const auto write = [&](const Tensor& source, const Tensor& cache) {
    WriteRuns(c, source, slots, Transpose(Transpose(cache, 2, 3), 1, 2));
  };
  write(rt::SplitAxis(args.key, 2, Extent(args.key_cache, 2), Extent(args.key_cache, 4)),
        args.key_cache);
  write(args.value, args.value_cache);
}

void RotateAndCache(const RotateAndCacheArgs& args, Composer& c) {
  c.Delegate(RotaryEmbeddingArgs{.positions = args.positions,
                                 .query = args.query,
                                 .key = args.key,
                                 .cos_sin_cache = args.cos_sin_cache,
                                 .head_size = Extent(args.query, 2),
                                 .is_neox = args.is_neox});
  // Only fp8 caches read their scales.
  const Tensor unread = c.Temp({1});
  c.Delegate(ReshapeAndCacheFlashArgs{.key = args.key,
                                      .value = args.value,
                                      .slot_mapping = args.slot_mapping,
                                      .k_scale = unread,
                                      .v_scale = unread,
                                      .kv_cache_dtype = "auto",
                                      .key_cache = args.key_cache,
                                      .value_cache = args.value_cache});
}

constexpr const char* kNoFp8 = "cannot write fp8 caches";

const char* DeclinesFlash(const ReshapeAndCacheFlashArgs& args, const rt::Launch& launch) {
  if (args.kv_cache_dtype != "auto") return kNoFp8;
  return CanScatter(args) ? nullptr : DeclinesCapture(launch);
}

const char* DeclinesPaged(const ReshapeAndCacheArgs& args, const rt::Launch& launch) {
  return args.kv_cache_dtype != "auto" ? kNoFp8 : DeclinesCapture(launch);
}

}  // namespace

std::vector<Form> CacheForms() {
  return {
      MakeForm<RotaryEmbedding, kGathering | kAdd | kMul>(),
      MakeForm<ReshapeAndCacheFlash, kGathering | kCumsum | kMax | kIndexCopy, DeclinesFlash>(),
      MakeForm<RotateAndCache, kGathering | kAdd | kMul | kCumsum | kMax | kIndexCopy>(),
      MakeForm<ReshapeAndCache, kCopy, DeclinesPaged>(),
  };
}

}  // namespace infini::ops::compose
