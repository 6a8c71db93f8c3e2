// Attention, and what prepares its keys: rotary embedding and cache writes.

#include <ATen/core/List.h>
#include <ATen/ops/dropout.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>

#include "backends/torch/native/forms.h"
#include "backends/torch/native/tensors.h"
#include "ops/args/flash_attn_varlen_func.h"
#include "ops/args/reshape_and_cache.h"
#include "ops/args/reshape_and_cache_flash.h"
#include "ops/args/rotary_embedding.h"
#include "ops/args/scaled_dot_product_attention.h"
#include "ops/fp8.h"
#include "ops/kv_lengths.h"

namespace infini::ops::native {
namespace {

// Blocks, and offsets in them, of a cache `[NB, BS, ...]`.
using Places = c10::List<std::optional<at::Tensor>>;

// In place. `heads` is `[..., R]`, to whose pairs `cos` and `sin` broadcast.
void Rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin,
            bool interleaved) {
  const Index pairs = cos.size(-1);
  const auto parts = interleaved ? heads.unflatten(-1, {pairs, 2}).unbind(-1)
                                 : heads.unflatten(-1, {2, pairs}).unbind(-2);
  const at::Tensor x = Wide(parts[0]);
  const at::Tensor y = Wide(parts[1]);
  const at::Tensor first = x * cos - y * sin;
  parts[1].copy_(y * cos + x * sin);
  parts[0].copy_(first);
}

void RotaryEmbedding(const RotaryEmbeddingArgs& args) {
  const at::Tensor table = Read(args.cos_sin_cache);
  if (table.size(1) == 0) return;
  const at::Tensor positions = IndicesBelow(table.size(0), args.positions);
  const auto angles = Wide(table.index(Places({positions}))).unsqueeze(-2).chunk(2, -1);
  const at::Tensor sin = args.inverse ? -angles[1] : angles[1];
  const auto rotate = [&](at::Tensor& heads) {
    const at::Tensor split =
        heads.dim() == sin.dim()
            ? heads
            : heads.unflatten(-1, {heads.size(-1) / args.head_size, args.head_size});
    Rotate(split.narrow(-1, args.rope_dim_offset, table.size(1)), angles[0], sin, !args.is_neox);
  };
  Update(args.query, rotate);
  if (args.key) Update(*args.key, rotate);
}

// `[T, Hk, Dh]` as a cache of this kind holds it.
at::Tensor Encoded(const at::Tensor& tokens, const Tensor& scale, std::string_view kind) {
  if (kind == "auto") return tokens;
  const bool is_e5m2 = kind == "fp8_e5m2";
  const double largest = Fp8FormatNamed(kind).largest;
  const at::Tensor scaled = Wide(tokens) / Read(scale).reshape({-1, 1});
  return scaled.clamp(-largest, largest)
      .to(is_e5m2 ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn)
      .view(at::kByte);
}

// A scatter cannot skip an index, and selecting the others would wait for the device. So a token to
// be skipped repeats the last write that is not, or else writes a row back unchanged.
void Scatter(const at::Tensor& tokens, const at::Tensor& slots, const at::Tensor& cache) {
  const Index block_size = cache.size(1);
  const Index capacity = cache.size(0) * block_size;
  const at::Tensor is_written = (slots >= 0) & (slots < capacity);
  const at::Tensor own = Iota(slots, 0, slots.size(0));
  const at::Tensor sources = own.where(is_written, (own * is_written).max());
  const at::Tensor targets = slots.index_select(0, sources).clamp(0, capacity - 1);
  const Places places({targets.floor_divide(block_size), targets.remainder(block_size)});
  const at::Tensor unchanged = cache.index(places);
  const at::Tensor rows = tokens.index_select(0, sources).reshape(unchanged.sizes());
  cache.index_put_(places, rows.where(is_written.any(), unchanged));
}

template <typename Args>
void WriteCaches(const Args& args) {
  if (args.slot_mapping.numel() == 0) return;
  const at::Tensor slots = Read(args.slot_mapping).to(at::kLong);
  const auto write = [&](const Tensor& tokens, const Tensor& scale, const Tensor& target) {
    Update(target, [&](at::Tensor& cache) {
      Scatter(Encoded(Read(tokens), scale, args.kv_cache_dtype), slots,
              std::is_same_v<Args, ReshapeAndCacheArgs> ? cache.movedim(3, 1) : cache);
    });
  };
  write(args.key, args.k_scale, args.key_cache);
  write(args.value, args.v_scale, args.value_cache);
}

// An undefined tensor is an absent one.
struct Attention {
  // `[..., H, Lq, Dh]` and `[..., H, Lq, Dv]`.
  at::Tensor q;
  at::Tensor out;
  // f32 `[..., Hk, keys, Dh]` and `[..., Hk, keys, Dv]`; their batch axes broadcast.
  at::Tensor k;
  at::Tensor v;
  // The position of query 0 among the keys, and how far a query sees to each side; -1 for all.
  Index position = 0;
  Index left = -1;
  Index right = -1;
  std::optional<double> scale = std::nullopt;
  double softcap = 0;
  double dropout_p = 0;
  // `[H]`, `[..., Lq, keys]` and `[H, Lq]`.
  at::Tensor slopes = {};
  at::Tensor mask = {};
  at::Tensor log_sum_exp = {};
};

// From dot products to scores, with -inf for the keys that a query does not see.
void Score(const Attention& a, at::Tensor& scores) {
  scores *= a.scale.value_or(1 / std::sqrt(std::max<Index>(a.q.size(-1), 1)));
  if (a.softcap > 0) scores.div_(a.softcap).tanh_().mul_(a.softcap);
  if (a.mask.defined()) {
    const bool is_added = a.mask.is_floating_point();
    if (is_added) scores += a.mask;
    scores.masked_fill_(is_added ? a.mask.isneginf() : a.mask.logical_not(), -kInfinity);
  }
  if (a.left < 0 && a.right < 0 && !a.slopes.defined()) return;
  const at::Tensor ahead = KeysAhead(scores, a.position);
  if (a.slopes.defined()) scores -= a.slopes.reshape({-1, 1, 1}) * ahead.abs();
  if (a.left >= 0) scores.masked_fill_(ahead < -a.left, -kInfinity);
  if (a.right >= 0) scores.masked_fill_(ahead > a.right, -kInfinity);
}

void AttendAtOnce(const Attention& a) {
  // The query heads that share a key head are rows of one matrix.
  const Index group = a.q.size(-3) / a.k.size(-3);
  const auto grouped = [&](const at::Tensor& x) {
    return x.unflatten(-3, {a.k.size(-3), group}).flatten(-3, -2);
  };
  const auto by_head = [&](const at::Tensor& x) {
    return x.unflatten(-2, {group, a.q.size(-2)}).flatten(-4, -3);
  };
  at::Tensor scores = by_head(grouped(Wide(a.q)).matmul(a.k.mT()));
  Score(a, scores);
  const at::Tensor hidden = scores.isneginf();
  const at::Tensor sees_nothing = hidden.all(-1, true);
  const at::Tensor weights = at::dropout(scores.softmax(-1), a.dropout_p, /*train=*/true);
  // Padding that a mask hides from every query may hold NaN, which a weight of 0 would let through.
  const at::Tensor v =
      a.mask.defined() ? a.v.masked_fill(grouped(hidden).all(-2).unsqueeze(-1), 0) : a.v;
  a.out.copy_(by_head(grouped(weights).matmul(v)).masked_fill_(sees_nothing, 0));
  if (a.log_sum_exp.defined()) {
    a.log_sum_exp.copy_(scores.logsumexp(-1).masked_fill_(sees_nothing.squeeze(-1), kInfinity));
  }
}

// In chunks of queries, so that the scores stay small, each with the keys in its window.
void Attend(const Attention& whole) {
  if (whole.out.numel() == 0 && !whole.log_sum_exp.defined()) return;
  const Index queries = whole.q.size(-2);
  const Index keys = whole.k.size(-2);
  const auto reach = [&](Index side) {
    return side < 0 ? keys + queries : std::min(side, keys + queries);
  };
  const Index heads = c10::multiply_integers(whole.q.sizes().slice(0, whole.q.dim() - 2));
  const Index step = RowsPerChunk(heads * keys);
  for (Index first = 0; heads > 0 && first < queries; first += step) {
    const Index last = std::min(first + step, queries);
    const Index begin = std::clamp<Index>(whole.position + first - reach(whole.left), 0, keys);
    const Index end = std::clamp(whole.position + last + reach(whole.right), begin, keys);
    Attention chunk = whole;
    for (at::Tensor* x : {&chunk.q, &chunk.out}) *x = x->slice(-2, first, last);
    for (at::Tensor* x : {&chunk.k, &chunk.v}) *x = x->slice(-2, begin, end);
    chunk.position += first - begin;
    if (chunk.mask.defined()) chunk.mask = chunk.mask.slice(-2, first, last).slice(-1, begin, end);
    if (chunk.log_sum_exp.defined()) chunk.log_sum_exp = chunk.log_sum_exp.slice(-1, first, last);
    AttendAtOnce(chunk);
  }
}

void DotProductAttention(const ScaledDotProductAttentionArgs& args) {
  const auto with_heads = [](const at::Tensor& x) { return x.dim() == 2 ? x.unsqueeze(0) : x; };
  Update(args.out, [&](at::Tensor& out) {
    std::vector<Index> shape = with_heads(out).sizes().vec();
    shape.back() = rt::Extent(args.query, -1);
    Attention attention{.q = Read(args.query).expand(shape),
                        .out = with_heads(out),
                        .k = with_heads(Wide(args.key)),
                        .v = with_heads(Wide(args.value)),
                        .right = args.is_causal ? 0 : -1,
                        .scale = args.scale,
                        .dropout_p = args.dropout_p};
    shape.back() = rt::Extent(args.key, -2);
    if (args.attn_mask) attention.mask = Read(*args.attn_mask).expand(shape);
    Attend(attention);
  });
}

// One sequence's keys in a cache: in row `row`, or in the blocks that row `row` of a table names.
struct Keys {
  std::optional<Tensor> block_table;
  Index row;
  Index begin;
  Index end;

  Places In(const Tensor& table, const at::Tensor& cache) const {
    const at::Tensor positions = Iota(cache, begin, end);
    const at::Tensor blocks = IndicesBelow(cache.size(0), rt::Select(table, 0, row));
    return Places({blocks.index_select(0, positions.floor_divide(cache.size(1))),
                   positions.remainder(cache.size(1))});
  }

  // `[keys, Hk, Dh]`.
  at::Tensor Load(const at::Tensor& cache) const {
    if (!block_table) return cache[row].slice(0, begin, end);
    return begin == end ? cache.new_empty({0, cache.size(2), cache.size(3)})
                        : cache.index(In(*block_table, cache));
  }

  void Store(const at::Tensor& added, const at::Tensor& cache) const {
    if (block_table) {
      cache.index_put_(In(*block_table, cache), added);
    } else {
      Load(cache).copy_(added);
    }
  }
};

// Sequence `b` of either FlashAttention operator. The tensors are `[tokens, heads, Dh]`.
template <typename Args>
void AttendFlash(const Args& args, Index b, const at::Tensor& q, const at::Tensor& k,
                 const at::Tensor& v, const Tensor& out, const std::optional<Tensor>& log_sum_exp,
                 double dropout_p) {
  Attention attention{.q = q.transpose(0, 1),
                      .out = {},
                      .k = Wide(k).transpose(0, 1),
                      .v = Wide(v).transpose(0, 1),
                      .position = k.size(0) - q.size(0),
                      .left = args.window_size[0],
                      .right = args.causal ? 0 : args.window_size[1],
                      .scale = args.softmax_scale,
                      .softcap = args.softcap,
                      .dropout_p = dropout_p};
  if (const auto& slopes = args.alibi_slopes) {
    attention.slopes = Read(slopes->ndim() == 2 ? rt::Select(*slopes, 0, b) : *slopes);
  }
  if (log_sum_exp) attention.log_sum_exp = attention.k.new_empty(SizesOf(*log_sum_exp));
  Update(out, [&](at::Tensor& target) {
    attention.out = target.transpose(0, 1);
    Attend(attention);
  });
  if (log_sum_exp) Write(attention.log_sum_exp, *log_sum_exp);
}

// A length array. Those in device memory have not been checked, so readers clamp the entries.
std::vector<Index> OnHost(const std::optional<Tensor>& lengths) {
  if (!lengths) return {};
  const at::Tensor dense = Read(*lengths).cpu().to(at::kLong).contiguous();
  const auto* first = static_cast<const Index*>(dense.const_data_ptr());
  return {first, first + dense.numel()};
}

void Varlen(const FlashAttnVarlenFuncArgs& args) {
  const std::vector<Index> query_sums = OnHost(args.cu_seqlens_q);
  const std::vector<Index> key_sums = OnHost(args.cu_seqlens_k);
  const at::Tensor q = Read(args.q);
  const at::Tensor k = args.block_table ? Read(args.k) : Read(args.k).unsqueeze(0);
  const at::Tensor v = args.block_table ? Read(args.v) : Read(args.v).unsqueeze(0);
  const Index capacity = args.block_table ? CacheCapacity(args.k, args.block_table) : k.size(1);
  for (Index b = 0; b + 1 < std::ssize(query_sums); ++b) {
    const Index start = std::clamp<Index>(query_sums[b], 0, q.size(0));
    const Index count = std::clamp(query_sums[b + 1], start, q.size(0)) - start;
    if (count == 0) continue;
    const Index skipped = args.block_table ? key_sums[b] : 0;
    const Index begin = std::clamp<Index>(key_sums[b] - skipped, 0, capacity);
    const Keys keys{args.block_table, args.block_table ? b : 0, begin,
                    std::clamp(key_sums[b + 1] - skipped, begin, capacity)};
    std::optional<Tensor> log_sum_exp;
    if (args.softmax_lse) log_sum_exp = rt::Narrow(*args.softmax_lse, 1, start, count);
    AttendFlash(args, b, q.narrow(0, start, count), keys.Load(k), keys.Load(v),
                rt::Narrow(args.out, 0, start, count), log_sum_exp, args.dropout_p);
  }
}

// With the appended ones.
std::vector<Keys> KeysOf(const FlashAttnWithKvcacheArgs& args) {
  const std::vector<Index> ends = OnHost(args.cache_seqlens);
  const std::vector<Index> rows = OnHost(args.cache_batch_idx);
  const std::vector<Index> begins = OnHost(args.cache_leftpad);
  const Index added = AppendedKeyCount(args);
  const Index room = CacheCapacity(args.k_cache, args.block_table) - added;
  const auto within = [](Index x, Index most) { return std::max<Index>(std::min(x, most), 0); };
  std::vector<Keys> sequences;
  for (Index b = 0; b < rt::Extent(args.q, 0); ++b) {
    const Index end = within(ends.empty() ? CachedKeyEnd(args, b) : ends[b], room);
    sequences.push_back({args.block_table,
                         rows.empty() ? b : within(rows[b], rt::Extent(args.k_cache, 0) - 1),
                         begins.empty() ? 0 : within(begins[b], end), end + added});
  }
  return sequences;
}

// `heads [S, H, Dh]`, rotated from `position` on if the call asks.
at::Tensor Rotated(const FlashAttnWithKvcacheArgs& args, const at::Tensor& heads, Index position,
                   bool in_turn) {
  if (!args.rotary_cos || !args.rotary_sin || args.rotary_cos->numel() == 0) return heads;
  const at::Tensor positions = Iota(heads, position, position + (in_turn ? heads.size(0) : 1))
                                   .clamp_max(rt::Extent(*args.rotary_cos, 0) - 1);
  const auto rows = [&](const Tensor& table) {
    return Wide(Read(table).index_select(0, positions)).unsqueeze(1);
  };
  at::Tensor copy = Wide(heads).clone();
  Rotate(copy.narrow(-1, 0, 2 * rt::Extent(*args.rotary_cos, 1)), rows(*args.rotary_cos),
         rows(*args.rotary_sin), args.rotary_interleaved);
  return copy;
}

void WithKvcache(const FlashAttnWithKvcacheArgs& args) {
  const std::vector<Keys> sequences = KeysOf(args);
  const Index added = AppendedKeyCount(args);
  const auto append = [&](const Tensor& source, const Tensor& target, bool rotates) {
    const at::Tensor tokens = Read(source);
    Update(target, [&](at::Tensor& cache) {
      for (Index b = 0; b < tokens.size(0); ++b) {
        Keys last = sequences[b];
        last.begin = last.end - added;
        const at::Tensor entry = rotates ? Rotated(args, tokens[b], last.begin, true) : tokens[b];
        last.Store(entry.to(cache.scalar_type()), cache);
      }
    });
  };
  if (args.k && args.v && added > 0) {
    append(*args.k, args.k_cache, true);
    append(*args.v, args.v_cache, false);
  }
  const at::Tensor q = Read(args.q);
  const at::Tensor k = Read(args.k_cache);
  const at::Tensor v = Read(args.v_cache);
  for (Index b = 0; b < q.size(0); ++b) {
    const Keys& keys = sequences[b];
    std::optional<Tensor> log_sum_exp;
    if (args.softmax_lse) log_sum_exp = rt::Select(*args.softmax_lse, 0, b);
    AttendFlash(args, b, Rotated(args, q[b], keys.end - added, QueriesRotateInTurn(args)),
                keys.Load(k), keys.Load(v), rt::Select(args.out, 0, b), log_sum_exp, 0);
  }
}

}  // namespace

std::vector<rt::Kernel> AttentionForms() {
  return {
      Form<RotaryEmbedding>(),
      Form<WriteCaches<ReshapeAndCacheArgs>>(),
      Form<WriteCaches<ReshapeAndCacheFlashArgs>>(),
      Form<DotProductAttention>(),
      Form<Varlen>(),
      Form<WithKvcache>(),
  };
}

}  // namespace infini::ops::native
