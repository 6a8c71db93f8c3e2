#include <algorithm>

#include "ops/checks/expect.h"

namespace infini::ops {
namespace {

// The number of heads in `tensor`, whose shape starts with that of `positions`.
std::int64_t CountHeads(std::string_view name, const Tensor& tensor,
                        const RotaryEmbeddingArgs& args) {
  const Shape& tokens = args.positions.shape();
  const Expect expect(name, tensor);
  expect.RankIn(tokens.size() + 1, tokens.size() + 2)
      .That(std::equal(tokens.begin(), tokens.end(), tensor.shape().begin()),
            "start with the shape of positions, ", tokens);
  if (tensor.ndim() == tokens.size() + 2) {
    expect.That(Extent(tensor, -1) == args.head_size, "end in head_size, ", args.head_size);
    return Extent(tensor, -2);
  }
  expect.That(Extent(tensor, -1) % args.head_size == 0, "end in a multiple of head_size, ",
              args.head_size);
  return Extent(tensor, -1) / args.head_size;
}

template <typename Args>
void CheckAngles(const Args& args, std::int64_t head_size) {
  EXPECT(cos_sin_cache).Float().Rank(2);
  const std::int64_t width = Extent(args.cos_sin_cache, 1);
  EXPECT(cos_sin_cache)
      .That(width % 2 == 0 && width <= head_size, "have an even width of at most head_size, ",
            head_size);
}

template <typename Args>
void CheckTokens(const Args& args) {
  EXPECT(key).Float().Rank(3);
  EXPECT(value).Like(EXPECT(key));
  EXPECT(slot_mapping)
      .Indices()
      .Rank(1)
      .That(args.slot_mapping.size(0) <= args.key.size(0), "have at most ", args.key.size(0),
            " entries, one per token of key");
}

template <typename Args>
void CheckFlashCaches(const Args& args) {
  EXPECT(key_cache).Rank(4).HasShape(
      {args.key_cache.size(0), args.key_cache.size(1), args.key.size(1), args.key.size(2)});
  EXPECT(value_cache).ShapeOf(EXPECT(key_cache));
}

// All but the caches' shapes.
template <typename Args>
void CheckCacheWrite(const Args& args) {
  CheckTokens(args);
  RequireOneOf("kv_cache_dtype", args.kv_cache_dtype, {"auto", "fp8", "fp8_e4m3", "fp8_e5m2"});
  EXPECT(k_scale).Dtype(DataType::kFloat32).OneElementOr({args.key.size(1)});
  EXPECT(v_scale).Dtype(DataType::kFloat32).OneElementOr({args.key.size(1)});
  EXPECT(key_cache).Dtype(args.kv_cache_dtype == "auto" ? args.key.dtype() : DataType::kUInt8);
  EXPECT(value_cache).DtypeOf(EXPECT(key_cache));
}

}  // namespace

void Check(const RotaryEmbeddingArgs& args) {
  EXPECT(positions).Indices().RankIn(1, 2);
  EXPECT(query).Float();
  EXPECT(key).DtypeOf(EXPECT(query));
  Require(args.head_size > 0, "head_size", args.head_size, "be positive");
  const std::int64_t heads = CountHeads("query", args.query, args);
  if (args.key) {
    const std::int64_t key_heads = CountHeads("key", *args.key, args);
    EXPECT(key).That(key_heads == 0 || heads % key_heads == 0, "have a head count that divides ",
                     heads, ", that of query");
  }
  CheckAngles(args, args.head_size);
  const std::int64_t width = Extent(args.cos_sin_cache, 1);
  Require(args.rope_dim_offset >= 0 && args.rope_dim_offset <= args.head_size - width,
          "rope_dim_offset", args.rope_dim_offset, "be from 0 to ", args.head_size - width);
}

void CheckIndices(const RotaryEmbeddingArgs& args) {
  EXPECT(positions).ValuesIn(0, Extent(args.cos_sin_cache, 0));
}

void Check(const ReshapeAndCacheFlashArgs& args) {
  CheckCacheWrite(args);
  CheckFlashCaches(args);
}

void CheckIndices(const ReshapeAndCacheFlashArgs& args) {
  EXPECT(slot_mapping).ValuesIn(INT64_MIN, Extent(args.key_cache, 0) * Extent(args.key_cache, 1));
}

void Check(const RotateAndCacheArgs& args) {
  EXPECT(query).Float().Rank(3);
  EXPECT(positions).Indices().HasShape({args.query.size(0)});
  EXPECT(key).DtypeOf(EXPECT(query)).Rank(3);
  const std::size_t key_heads = args.key.size(1);
  EXPECT(key)
      .HasShape({args.query.size(0), key_heads, args.query.size(2)})
      .That(key_heads == 0 || args.query.size(1) % key_heads == 0,
            "have a head count that divides ", args.query.size(1), ", that of query");
  CheckTokens(args);
  CheckAngles(args, Extent(args.query, 2));
  EXPECT(key_cache).DtypeOf(EXPECT(key));
  EXPECT(value_cache).DtypeOf(EXPECT(key));
  CheckFlashCaches(args);
}

void CheckIndices(const RotateAndCacheArgs& args) {
  EXPECT(positions).ValuesIn(0, Extent(args.cos_sin_cache, 0));
  EXPECT(slot_mapping).ValuesIn(INT64_MIN, Extent(args.key_cache, 0) * Extent(args.key_cache, 1));
}

void Check(const ReshapeAndCacheArgs& args) {
  CheckCacheWrite(args);
  const Tensor& cache = args.key_cache;
  const std::size_t heads = args.key.size(1);
  const std::size_t head_size = args.key.size(2);
  EXPECT(key_cache).Rank(5).That(
      cache.size(1) == heads && cache.size(2) * cache.size(4) == head_size, "be [blocks, ", heads,
      ", ", head_size, " / x, block size, x]");
  EXPECT(value_cache).HasShape({cache.size(0), heads, head_size, cache.size(3)});
}

void CheckIndices(const ReshapeAndCacheArgs& args) {
  EXPECT(slot_mapping).ValuesIn(INT64_MIN, Extent(args.key_cache, 0) * Extent(args.key_cache, 3));
}

}  // namespace infini::ops
