// A block of a strip on its way from what `pack_weight` is given to a layout.
#pragma once

#include "backends/cpu/kernels/quantized_layout.h"
#include "ops/args/pack_weight.h"

namespace infini::cpu {

inline constexpr Index kWidestBlock = 256;

// A row in each lane.
struct LooseBlock {
  // Four neighbouring codes, a byte each.
  BitVec quads[kWidestBlock / 4];
  // The bits of each number.
  BitVec terms[kTermCount][kWidestBlock / 16];
};

// Rows and columns past the weight's end count as zeros.
struct BlockPlace {
  Index first_row;
  Index first_column;
};

using BlockReader = void (*)(const ops::PackWeightArgs&, const WeightFormat&, BlockPlace,
                             LooseBlock&);

void QuantizeBlock(const ops::PackWeightArgs& args, const WeightFormat& format, BlockPlace place,
                   LooseBlock& to);
void ReadCodes(const ops::PackWeightArgs& args, const WeightFormat& format, BlockPlace place,
               LooseBlock& to);
BlockReader GgufReaderOf(std::string_view format);

// The bits of each lane's value as a scale or an offset of that kind.
INFINI_INLINE BitVec BitsOf(Vec values, Number number) {
  if (number == ops::detail::kFloat32Number) return std::bit_cast<BitVec>(values);
  if (number == ops::detail::kBFloat16Number) return RoundToBFloat16(values) >> 16;
  // The byte is the exponent of twice the scale, whose levels are not doubled.
  if (number.kind == Number::Kind::kExponent) return std::bit_cast<BitVec>(values) << 1 >> 24;
  Float16 halves[kLanes];
  Store(halves, values);
  return ZeroExtend(LoadAs<HalfVec>(halves));
}

}  // namespace infini::cpu
