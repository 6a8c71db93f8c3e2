// Quantised weights, on the CPU. Private to this project, so that the packed layout can change: it
// depends on the instruction set and is never stored. docs/quantization.md describes the formats.
#pragma once

#include <cstddef>
#include <optional>

#include "infini/export.h"
#include "infini/ops/types.h"

namespace infini::ops::detail {

// Rows are packed in blocks of this many, each independent of the others.
inline constexpr std::size_t kQuantizedBlockRows = 16;
// This many neighbours in a row share a 16-bit scale.
inline constexpr std::size_t kQuantizedGroupSize = 32;

// The shape of the dense uint8 tensor that holds a weight: blocks, and the bytes of each.
// `bits` is 4, 6 or 8.
INFINI_EXPORT Tensor::Shape QuantizedShape(std::size_t rows, std::size_t columns, int bits);

// Packs a float `weight [N, K]`. Zeros fill the last block.
INFINI_EXPORT void Quantize(const Handle& handle, const Tensor& weight, int bits,
                            const Tensor& packed);

// `out [M, N] = input [M, K] @ weight.T + bias`, each of any float dtype.
INFINI_EXPORT void QuantizedLinear(const Handle& handle, const Tensor& input, const Tensor& packed,
                                   int bits, const std::optional<Tensor>& bias, const Tensor& out);

// `out [T, K] = weight[input [T]]`.
INFINI_EXPORT void QuantizedEmbedding(const Handle& handle, const Tensor& input,
                                      const Tensor& packed, int bits, const Tensor& out);

}  // namespace infini::ops::detail
