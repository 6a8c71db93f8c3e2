// The CPU's operators for a decoder, on packed weights and a paged cache. Private to this project,
// so that the layout can change: it depends on the instruction set and is never stored.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "infini/export.h"
#include "infini/ops/types.h"

namespace infini::ops::detail {

// docs/quantization.md describes the integers.
enum class WeightFormat : std::uint8_t { kFloat32, kFloat16, kBFloat16, kInt8, kInt6, kInt4 };

// Zeros pad a row to a multiple of this. As many integers share a 16-bit scale.
inline constexpr std::size_t kPackedGroupSize = 32;

constexpr bool IsQuantized(WeightFormat format) { return format >= WeightFormat::kInt8; }

// Rows are packed in blocks of this many, each independent of the others.
constexpr std::size_t PackedBlockRows(WeightFormat format) { return IsQuantized(format) ? 16 : 32; }

// Of one weight, without its share of a scale.
constexpr int CodeBits(WeightFormat format) {
  constexpr int kBits[] = {32, 16, 16, 8, 6, 4};
  return kBits[static_cast<int>(format)];
}

// The shape of the dense uint8 tensor that holds a weight: blocks, and the bytes of each.
constexpr std::array<std::size_t, 2> PackedShape(std::size_t rows, std::size_t columns,
                                                 WeightFormat format) {
  const std::size_t block = PackedBlockRows(format);
  const std::size_t groups = (columns + kPackedGroupSize - 1) / kPackedGroupSize;
  const std::size_t scale_bytes = IsQuantized(format) ? 2 : 0;
  const std::size_t group_bytes = scale_bytes + kPackedGroupSize * CodeBits(format) / 8;
  return {(rows + block - 1) / block, block * groups * group_bytes};
}

// Packs a float `weight [N, K]`. Zeros fill the last block.
INFINI_EXPORT void PackWeight(const Handle& handle, const Tensor& weight, WeightFormat format,
                              const Tensor& packed);

// `out [M, N] = input [M, K] @ weight.T + bias`, each of any float dtype. A row of the result has
// the same bits whatever the other rows and the threads. With `may_round`, an input that meets bf16
// weights is rounded to bf16 where that is faster.
INFINI_EXPORT void PackedLinear(const Handle& handle, const Tensor& input, const Tensor& packed,
                                WeightFormat format, const std::optional<Tensor>& bias,
                                bool may_round, const Tensor& out);

// `out [T, K] = weight[input [T]]`.
INFINI_EXPORT void PackedEmbedding(const Handle& handle, const Tensor& input, const Tensor& packed,
                                   WeightFormat format, const Tensor& out);

// Causal attention of `q [T, H, Dh]`, the last tokens of each sequence. The caches may have another
// dtype. With `may_round`, queries and weights that meet a bf16 cache are rounded where that is
// faster.
INFINI_EXPORT void PagedAttention(const Handle& handle, const Tensor& q, const Tensor& k_cache,
                                  const Tensor& v_cache, const Tensor& query_bounds,
                                  const Tensor& key_counts, const Tensor& block_table,
                                  bool may_round, const Tensor& out);

}  // namespace infini::ops::detail
