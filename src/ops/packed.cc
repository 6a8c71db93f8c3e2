#include "ops/packed.h"

#include "ops/args/primitive_pack_weight.h"
#include "ops/args/primitive_packed_embedding.h"
#include "ops/args/primitive_packed_linear.h"
#include "ops/args/primitive_paged_attention.h"
#include "ops/dispatch.h"
#include "ops/slots.h"

namespace infini::ops::detail {
namespace {

template <typename Args>
void Call(const Handle& handle, const Tensor& operand, Args args) {
  static const Schema& schema = SchemaNamed(Args::kName);
  if (const Device::Type type = operand.device().type(); type != Device::Type::kCpu) {
    Fail(Error::Kind::kNotSupported, Args::kName, " runs on the cpu only, not on ", type);
  }
  Invoke(schema, &args, handle, Config(), Mode::kCall);
}

}  // namespace

void PackWeight(const Handle& handle, const Tensor& weight, WeightFormat format,
                const Tensor& packed) {
  Call(handle, packed, PrimitivePackWeightArgs{weight, static_cast<int>(format), packed});
}

void PackedLinear(const Handle& handle, const Tensor& input, const Tensor& packed,
                  WeightFormat format, const std::optional<Tensor>& bias, bool may_round,
                  const Tensor& out) {
  Call(handle, packed,
       PrimitivePackedLinearArgs{input, packed, static_cast<int>(format), bias, may_round, out});
}

void PackedEmbedding(const Handle& handle, const Tensor& input, const Tensor& packed,
                     WeightFormat format, const Tensor& out) {
  Call(handle, packed, PrimitivePackedEmbeddingArgs{input, packed, static_cast<int>(format), out});
}

void PagedAttention(const Handle& handle, const Tensor& q, const Tensor& k_cache,
                    const Tensor& v_cache, const Tensor& query_bounds, const Tensor& key_counts,
                    const Tensor& block_table, bool may_round, const Tensor& out) {
  Call(handle, q,
       PrimitivePagedAttentionArgs{q, k_cache, v_cache, query_bounds, key_counts, block_table,
                                   may_round, out});
}

}  // namespace infini::ops::detail
