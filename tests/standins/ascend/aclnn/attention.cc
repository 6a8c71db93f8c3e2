// Fused attention in the layouts TND and BSND, with the limits of A2 and A3 chips.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <string_view>

#include "arguments.h"
#include "standin/dot.h"
#include "standin_acl.h"

namespace standin::aclnn {
namespace {

constexpr int64_t kMaskSize = 2048;
constexpr int64_t kRope = 64;

// Positions count tokens. With paging, `first_key` is unused.
struct Sequence {
  int64_t first_query, queries, first_key, keys;
};

struct Attention {
  Array query, key, value, out;
  std::optional<Array> mask, table, lse, sinks, query_rope, key_rope;
  // The keys that a query sees before its own.
  int64_t behind = INT32_MAX;
  std::vector<Sequence> sequences;
  int64_t heads = 0, kv_heads = 0, head_size = 0, block_size = 0;
  double scale = 0;
  bool packed = false;  // TND
  bool decode = false;
};

void Limit(bool holds, const char* expectation) { Require(holds, expectation, kStepRefused); }

Array Contiguous(const Array& array, const char* name) {
  RequireContiguous(array, name);
  return array;
}

Array SoleTensor(Arguments& call, const aclTensorList* list, const char* name, Type type) {
  return Contiguous(call.Input(SoleMember(list, name), name, Only(type)), name);
}

void CheckHeads(const Attention& a) {
  Limit(a.query.rank() == (a.packed ? 3 : 4), "the query's rank does not fit the layout");
  Limit(a.heads == a.query.shape[a.query.rank() - 2], "numHeads differs from the query's");
  if (a.query_rope) {
    return Limit(a.head_size == 512 && a.kv_heads == 1 && a.table && a.heads <= 128 &&
                     std::has_single_bit(static_cast<uint64_t>(a.heads)),
                 "latent attention is paged, with one key head of 512 and 1, 2, 4 ... 128 heads");
  }
  Limit(a.heads >= 1 && a.heads <= 256, "numHeads must be 1 to 256");
  Limit(a.kv_heads >= 1 && a.heads % a.kv_heads == 0 && a.heads / a.kv_heads <= 64,
        "numHeads must be 1 to 64 times numKeyValueHeads");
  Limit(a.head_size <= (a.packed ? 256 : 512), "the head size is at most 512, and 256 under TND");
  Limit(a.decode || a.head_size % 16 == 0, "the head size of a prefill must be a multiple of 16");
}

void CheckKeys(const Attention& a) {
  RequireShape(a.value, "value", a.key.shape);
  Limit(a.key.rank() >= 3, "key must have rank 3 or 4");
  const int64_t first = a.key.shape[0];
  if (!a.table) {
    return RequireShape(a.key, "key",
                        a.packed
                            ? Shape{first, a.kv_heads, a.head_size}
                            : Shape{a.query.shape[0], a.key.shape[1], a.kv_heads, a.head_size});
  }
  RequireShape(a.key, "a paged key", {first, a.block_size, a.kv_heads * a.head_size});
  Limit(a.key.shape[2] <= 65535, "a paged token has at most 65535 elements");
  Limit(a.block_size > 0 && a.block_size % (a.packed || a.decode ? 16 : 128) == 0 &&
            a.block_size <= 512,
        "blockSize must be a multiple of 16 (128 for a BSND prefill), up to 512");
}

// Null means `fallback` for each sequence, and one length serves them all.
Shape Lengths(const aclIntArray* lengths, int64_t batch, int64_t fallback) {
  if (lengths == nullptr) return Shape(batch, fallback);
  RequireLive(lengths, "the sequence lengths");
  const Shape& values = lengths->values;
  Limit(values.size() == 1 || std::ssize(values) >= batch, "there are too few sequence lengths");
  return values.size() == 1 ? Shape(batch, values[0]) : values;
}

std::vector<Sequence> PackedSequences(const Attention& a, const aclIntArray* query_lengths,
                                      const aclIntArray* kv_lengths) {
  RequireLive(query_lengths, "actualSeqLengths");
  RequireLive(kv_lengths, "actualSeqLengthsKv");
  const Shape& query_ends = query_lengths->values;
  Limit(query_ends.size() <= 4096, "TND takes at most 4096 sequences");
  Limit(query_ends.size() == kv_lengths->values.size(), "the two lists of lengths differ in size");
  std::vector<Sequence> sequences;
  int64_t query = 0;
  int64_t key = 0;
  for (size_t i = 0; i < query_ends.size(); ++i) {
    sequences.push_back({query, query_ends[i] - query, key, kv_lengths->values[i] - key});
    query = query_ends[i];
    if (!a.table) key = kv_lengths->values[i];
  }
  Limit(query == a.query.shape[0], "the query lengths must end at the number of queries");
  Limit(a.table || key == a.key.shape[0], "the key lengths must end at the number of keys");
  return sequences;
}

std::vector<Sequence> PaddedSequences(const Attention& a, const aclIntArray* query_lengths,
                                      const aclIntArray* kv_lengths) {
  const int64_t batch = a.query.shape[0];
  Limit(batch <= 65536, "the batch is at most 65536");
  Limit(!a.table || kv_lengths != nullptr, "paging needs actualSeqLengthsKv");
  const Shape queries = Lengths(a.decode ? nullptr : query_lengths, batch, a.query.shape[1]);
  const Shape keys = Lengths(kv_lengths, batch, a.key.shape[1]);
  std::vector<Sequence> sequences;
  for (int64_t i = 0; i < batch; ++i) {
    Limit(queries[i] <= a.query.shape[1] && (a.table || keys[i] <= a.key.shape[1]),
          "a sequence is longer than its tensor");
    sequences.push_back({i * a.query.shape[1], queries[i], i * a.key.shape[1], keys[i]});
  }
  return sequences;
}

void CheckSequences(const Attention& a) {
  Limit(!a.table || (a.table->rank() == 2 && a.table->shape[0] == std::ssize(a.sequences)),
        "blockTable must have one row for each sequence");
  int64_t total_blocks = 0;
  for (const Sequence& sequence : a.sequences) {
    Limit(sequence.queries >= 0 && sequence.keys >= 0, "a sequence has a negative length");
    Limit(!a.packed || !a.mask || sequence.queries <= sequence.keys,
          "a causal TND sequence cannot have more queries than keys");
    if (!a.table) continue;
    const int64_t blocks = (sequence.keys + a.block_size - 1) / a.block_size;
    Limit(blocks <= a.table->shape[1], "a sequence is longer than its row of blockTable");
    total_blocks += blocks;
  }
  // Only the older kernel for prompts tests this.
  Limit(!a.table || a.packed || a.decode || total_blocks <= a.key.shape[0],
        "the cache has fewer blocks than the sequences add up to");
}

std::optional<Array> CheckMask(Arguments& call, const aclTensor* mask, int64_t sparse_mode) {
  Limit(mask == nullptr ? sparse_mode == 0 : sparse_mode == 3 || sparse_mode == 4,
        "only sparseMode 0 without a mask, and 3 or 4 with one, are modelled");
  if (mask == nullptr) return std::nullopt;
  Array array = Contiguous(
      call.Input(mask, "attenMask", Only(Type::kBool) | Only(Type::kI8) | Only(Type::kU8)),
      "attenMask");
  Limit(array.rank() <= 4 && array.count() == kMaskSize * kMaskSize &&
            array.shape.back() == kMaskSize && array.shape[array.rank() - 2] == kMaskSize,
        "attenMask must be 2048 x 2048");
  return array;
}

void ExpectCausal(const Array& mask) {
  // Each row is a window on this one.
  Bytes pattern(2 * kMaskSize);
  std::fill(pattern.begin() + kMaskSize, pattern.end(), std::byte{1});
  const std::byte* rows = Mapped(mask).data;
  for (int64_t row = 0; row < kMaskSize; ++row) {
    Expect(std::memcmp(rows + row * kMaskSize, &pattern[kMaskSize - 1 - row], kMaskSize) == 0,
           "attenMask must be 1 above the diagonal and 0 elsewhere");
  }
}

// The keys or values of one sequence, as [token, head, element].
std::vector<float> LoadTokens(const Attention& a, const Array& tensor, size_t number) {
  const Sequence& sequence = a.sequences[number];
  const int64_t width = a.table ? tensor.shape[2] : a.kv_heads * a.head_size;
  const Array tokens = Array::Dense(tensor.type, {tensor.count() / width, width}, tensor.data);
  if (!a.table) return Load<float>(tokens.Narrow(0, sequence.first_key, sequence.keys));
  const auto blocks = Load<int64_t>(a.table->Narrow(0, number, 1));
  std::vector<float> values;
  for (int64_t done = 0; done < sequence.keys; done += a.block_size) {
    const int64_t block = blocks[done / a.block_size];
    Expect(block >= 0 && block < tensor.shape[0], "a block id is out of range");
    const auto part = Load<float>(
        tokens.Narrow(0, block * a.block_size, std::min(a.block_size, sequence.keys - done)));
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

// Adds to one head's output, which starts as zeros. Returns the log of the sum of exponentials.
double Mix(const Attention& a, const std::vector<double>& scores, double sink, const float* values,
           double* out) {
  const int64_t width = a.kv_heads * a.head_size;
  const double largest = std::max(*std::max_element(scores.begin(), scores.end()), sink);
  double sum = std::exp(sink - largest);
  for (int64_t j = 0; j < std::ssize(scores); ++j) {
    const double weight = std::exp(scores[j] - largest);
    sum += weight;
    for (int64_t i = 0; i < a.head_size; ++i) out[i] += weight * values[j * width + i];
  }
  for (int64_t i = 0; i < a.head_size; ++i) out[i] /= sum;
  return largest + std::log(sum);
}

void RunAttention(const Attention& a) {
  if (a.mask) ExpectCausal(*a.mask);
  const int64_t width = a.kv_heads * a.head_size;
  const int64_t rope = a.key_rope ? a.key_rope->shape.back() : 0;
  const auto queries = Load<float>(a.query);
  const auto query_ropes = a.query_rope ? Load<float>(*a.query_rope) : std::vector<float>();
  const auto sinks = a.sinks ? Load<double>(*a.sinks) : std::vector<double>(a.heads, -HUGE_VAL);
  std::vector<double> out(queries.size());
  // The documents leave it open for a query that sees no key, so no caller may rely on it.
  std::vector<double> lse(queries.size() / a.head_size, NAN);
  for (size_t number = 0; number < a.sequences.size(); ++number) {
    const Sequence& sequence = a.sequences[number];
    const auto keys = LoadTokens(a, a.key, number);
    const auto values = LoadTokens(a, a.value, number);
    const auto key_ropes = a.key_rope ? LoadTokens(a, *a.key_rope, number) : std::vector<float>();
    for (int64_t head = 0; head < a.heads; ++head) {
      const int64_t shared = head / (a.heads / a.kv_heads) * a.head_size;
      for (int64_t i = 0; i < sequence.queries; ++i) {
        const int64_t end = sequence.keys - (a.mask ? sequence.queries - 1 - i : 0);
        if (end <= 0) continue;
        const int64_t first = std::max<int64_t>(end - 1 - a.behind, 0);
        const int64_t row = (sequence.first_query + i) * a.heads + head;
        std::vector<double> scores;
        for (int64_t j = first; j < end; ++j) {
          double score = Dot(&queries[row * a.head_size], &keys[j * width + shared], a.head_size);
          if (rope > 0) score += Dot(&query_ropes[row * rope], &key_ropes[j * rope], rope);
          scores.push_back(a.scale * score);
        }
        lse[row] =
            Mix(a, scores, sinks[head], &values[first * width + shared], &out[row * a.head_size]);
      }
    }
  }
  Store(out, a.out);
  if (a.lse) Store(lse, *a.lse);
}

// The result has its axes in the query's order.
Array CheckLse(Arguments& call, const aclTensor* tensor, const Attention& a) {
  const Array lse = Contiguous(call.Output(tensor, "softmaxLse", Only(Type::kF32)), "softmaxLse");
  const Shape& shape = a.query.shape;
  RequireShape(lse, "softmaxLse",
               a.packed ? Shape{shape[0], a.heads, 1} : Shape{shape[0], a.heads, shape[1], 1});
  return lse.MoveToEnd(1);
}

// What the entry points have in common.
struct Given {
  const aclTensor *query, *mask, *block_table, *query_rope, *key_rope, *out, *lse;
  const aclTensorList *key, *value;
  const aclIntArray *query_lengths, *kv_lengths;
  int64_t heads, kv_heads, pre_tokens, next_tokens, sparse_mode, block_size;
  double scale;
  const char* layout;
  bool lse_flag;
  // Biases, quantization and prefixes, which must be null or 0.
  bool has_more;
  const aclTensor* sinks = nullptr;
  bool for_any_lengths = false;
};

void CheckOptions(Arguments& call, const Given& given, Attention& a) {
  const bool is_band = given.sparse_mode == 4;
  Require(is_band ? given.pre_tokens >= 0 && given.next_tokens == 0
                  : given.pre_tokens == INT32_MAX && given.next_tokens == INT32_MAX,
          "preTokens and nextTokens must be a causal band, or 2147483647");
  // The kernel that decodes the other layouts ignores a band, without a word.
  if (!a.decode) a.behind = given.pre_tokens;
  const Types type = Only(a.query.type);
  if (given.sinks != nullptr) {
    a.sinks = Contiguous(call.Input(given.sinks, "learnableSink", type), "learnableSink");
    RequireShape(*a.sinks, "learnableSink", {a.heads});
    Limit(a.packed && a.head_size <= 128, "learnableSink needs TND, and a head size up to 128");
  }
  if (given.query_rope == nullptr && given.key_rope == nullptr) return;
  const auto rope_of = [&](const aclTensor* tensor, const char* name, Shape shape) {
    Array rope = Contiguous(call.Input(tensor, name, type), name);
    shape.back() = kRope;
    RequireShape(rope, name, shape);
    return rope;
  };
  a.query_rope = rope_of(given.query_rope, "queryRope", a.query.shape);
  a.key_rope = rope_of(given.key_rope, "keyRope", a.key.shape);
}

aclnnStatus PlanAttention(const char* function, const Given& given, uint64_t* size,
                          aclOpExecutor** executor) {
  return Plan(function, size, executor, [&](Arguments& call) -> Work {
    constexpr aclnnStatus kRuntimeError = 361001;
    Require(!std::string_view(aclrtGetSocName()).starts_with("Ascend950"), "not on this chip",
            kRuntimeError);
    Require(!given.has_more, "biases, quantization and prefixes are not modelled");
    const std::string_view name = given.layout == nullptr ? "" : given.layout;
    Require(name == "TND" || name == "BSND", "only the layouts TND and BSND are modelled");

    Attention a;
    a.query = Contiguous(call.Input(given.query, "query", kHalves), "query");
    Limit(a.query.rank() >= 3, "query must have rank 3 or 4");
    a.key = SoleTensor(call, given.key, "key", a.query.type);
    a.value = SoleTensor(call, given.value, "value", a.query.type);
    a.out = Contiguous(call.OutputLike(given.out, "attentionOut", a.query), "attentionOut");
    for (const Array* input : {&a.query, &a.key, &a.value}) RequireApart(a.out, *input);
    if (given.block_table != nullptr) {
      a.table =
          Contiguous(call.Input(given.block_table, "blockTable", Only(Type::kI32)), "blockTable");
    }
    a.mask = CheckMask(call, given.mask, given.sparse_mode);
    a.packed = name == "TND";
    a.decode = !a.packed && a.query.shape[1] == 1;
    a.heads = given.heads;
    a.kv_heads = given.kv_heads == 0 ? given.heads : given.kv_heads;
    a.head_size = a.query.shape.back();
    a.block_size = given.block_size;
    a.scale = static_cast<float>(given.scale);
    CheckOptions(call, given, a);
    CheckHeads(a);
    CheckKeys(a);
    a.sequences =
        (a.packed ? PackedSequences : PaddedSequences)(a, given.query_lengths, given.kv_lengths);
    CheckSequences(a);
    if (given.lse_flag) a.lse = CheckLse(call, given.lse, a);
    // It grows with the lengths, so that a graph cannot keep the first one's.
    int64_t keys = given.for_any_lengths && a.table ? a.table->shape[1] * a.block_size : 0;
    for (const Sequence& sequence : a.sequences) keys = std::max(keys, sequence.keys);
    call.NeedWorkspace(keys);
    return [a] { RunAttention(a); };
  });
}

}  // namespace
}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

#define INPUTS                                                                                   \
  const aclTensor *query, const aclTensorList *key, const aclTensorList *value,                  \
      const aclTensor *pse_shift, const aclTensor *mask, const aclIntArray *query_lengths,       \
      const aclIntArray *kv_lengths, const aclTensor *dequant_scale1,                            \
      const aclTensor *quant_scale1, const aclTensor *dequant_scale2,                            \
      const aclTensor *quant_scale2, const aclTensor *quant_offset2,                             \
      const aclTensor *antiquant_scale, const aclTensor *antiquant_offset,                       \
      const aclTensor *block_table, const aclTensor *query_padding, const aclTensor *kv_padding, \
      const aclTensor *key_antiquant_scale, const aclTensor *key_antiquant_offset,               \
      const aclTensor *value_antiquant_scale, const aclTensor *value_antiquant_offset,           \
      const aclTensor *key_prefix, const aclTensor *value_prefix,                                \
      const aclIntArray *prefix_length, const aclTensor *query_rope, const aclTensor *key_rope,  \
      const aclTensor *key_rope_antiquant_scale
#define ATTRIBUTES                                                                      \
  int64_t heads, double scale, int64_t pre_tokens, int64_t next_tokens, char *layout,   \
      int64_t kv_heads, int64_t sparse_mode, int64_t inner_precise, int64_t block_size, \
      int64_t antiquant_mode, bool lse_flag, int64_t key_antiquant_mode,                \
      int64_t value_antiquant_mode
#define OUTPUTS const aclTensor *out, const aclTensor *lse, uint64_t *size, aclOpExecutor **executor
// Then come the rest of `has_more`, and the later members.
#define PLAN(...)                                                                                  \
  PlanAttention(__func__,                                                                          \
                {query,                                                                            \
                 mask,                                                                             \
                 block_table,                                                                      \
                 query_rope,                                                                       \
                 key_rope,                                                                         \
                 out,                                                                              \
                 lse,                                                                              \
                 key,                                                                              \
                 value,                                                                            \
                 query_lengths,                                                                    \
                 kv_lengths,                                                                       \
                 heads,                                                                            \
                 kv_heads,                                                                         \
                 pre_tokens,                                                                       \
                 next_tokens,                                                                      \
                 sparse_mode,                                                                      \
                 block_size,                                                                       \
                 scale,                                                                            \
                 layout,                                                                           \
                 lse_flag,                                                                         \
                 pse_shift || dequant_scale1 || quant_scale1 || dequant_scale2 || quant_scale2 ||  \
                     quant_offset2 || antiquant_scale || antiquant_offset || query_padding ||      \
                     kv_padding || key_antiquant_scale || key_antiquant_offset ||                  \
                     value_antiquant_scale || value_antiquant_offset || key_prefix ||              \
                     value_prefix || prefix_length || key_rope_antiquant_scale || inner_precise || \
                     antiquant_mode || key_antiquant_mode || value_antiquant_mode || __VA_ARGS__}, \
                size, executor)

aclnnStatus aclnnFusedInferAttentionScoreV3GetWorkspaceSize(INPUTS, ATTRIBUTES, OUTPUTS) {
  return PLAN(false);
}

aclnnStatus aclnnFusedInferAttentionScoreV4GetWorkspaceSize(INPUTS, const aclTensor* query_scale,
                                                            const aclTensor* sinks, ATTRIBUTES,
                                                            int64_t query_quant_mode, OUTPUTS) {
  return PLAN(query_scale || query_quant_mode, sinks);
}

// It is exported, but in no header.
extern "C" aclnnStatus aclnnFusedInferAttentionScoreV4GetMaxWorkspaceSize(
    INPUTS, const aclTensor* query_scale, const aclTensor* sinks, ATTRIBUTES,
    int64_t query_quant_mode, OUTPUTS) {
  return PLAN(query_scale || query_quant_mode, sinks, true);
}

aclnnStatus aclnnFusedInferAttentionScoreV5GetWorkspaceSize(
    INPUTS, const aclTensor* query_scale, const aclTensor* sinks, const aclIntArray* query_starts,
    const aclIntArray* kv_starts, ATTRIBUTES, int64_t query_quant_mode, int64_t pse_type, OUTPUTS) {
  return PLAN(query_scale || query_quant_mode || query_starts || kv_starts || pse_type, sinks);
}
