// Rounds floats to a quantised format.

#include <algorithm>

#include "backends/cpu/kernels/quantized_block.h"
#include "backends/cpu/kernels/transpose.h"

namespace infini::cpu {
namespace {

// As integers, magnitudes keep their order and NaN is the largest.
INFINI_INLINE IntVec MagnitudeBits(Vec v) { return std::bit_cast<IntVec>(Abs(v)); }

// `scaled` within the range of the codes, less `kZero`.
template <int kBits>
INFINI_INLINE Vec Clamp(Vec scaled) {
  constexpr float kZero = 1 << (kBits - 1);
  return Min(Max(scaled, Splat(-kZero)), Splat(kZero - 1));
}

// Of some scales that put `extreme` near the lowest code, the one with the least squared error.
template <int kBits>
Vec SearchScale(const Vec* columns, Vec extreme) {
  constexpr int kCandidates = 8;
  constexpr float kStep = kBits == 4 ? 0.25F : kBits == 6 ? 0.5F : 1.0F;
  constexpr float kFirst = (1 << (kBits - 1)) + (kBits == 8 ? 0.0F : 0.75F);
  Vec best = {};
  Vec least = Splat(kInfinity);
  for (int candidate = 0; candidate < kCandidates; ++candidate) {
    const float reach = kFirst - kStep * static_cast<float>(candidate);
    const Vec scale = RoundTo<BFloat16>(extreme * (-1 / reach));
    const Vec inverse = 1 / scale;
    Vec errors[4] = {};
    INFINI_UNROLL
    for (int i = 0; i < kGroupSize; ++i) {
      const Vec scaled = columns[i] * inverse;
      const Vec miss = scaled - (Clamp<kBits>(scaled) + kRounder - kRounder);
      errors[i % 4] += miss * miss;
    }
    const Vec error = (errors[0] + errors[1] + errors[2] + errors[3]) * (1 / (reach * reach));
    best = error < least ? scale : best;
    least = Min(error, least);
  }
  return best;
}

// `columns` has a row of the weight in each lane.
template <int kBits>
void RoundGroup(const Vec* columns, LooseBlock& to) {
  Vec extreme = {};
  for (int i = 0; i < kGroupSize; ++i) {
    extreme = MagnitudeBits(columns[i]) > MagnitudeBits(extreme) ? columns[i] : extreme;
  }
  const IntVec ordinary = (Abs(extreme) >= kLeastMagnitude) & (Abs(extreme) < kInfinity);
  const Vec scale = SearchScale<kBits>(columns, ordinary ? extreme : Splat(1));
  const Vec inverse = ordinary ? 1 / scale : Vec{};
  BitVec quads[kQuads] = {};
  INFINI_UNROLL
  for (int i = 0; i < kGroupSize; ++i) {
    const Vec code = Clamp<kBits>(columns[i] * inverse) + (kRounder + (1 << (kBits - 1)));
    quads[i / 4] |= (std::bit_cast<BitVec>(code) & 0xffU) << (i % 4 * 8);
  }
  std::copy_n(quads, kQuads, to.quads);
  // The product is NaN for a group that holds NaN or infinity.
  to.terms[kScale][0] = BitsOf(ordinary ? scale : extreme * 0, ops::detail::kBFloat16Number);
}

}  // namespace

void QuantizeBlock(const ops::PackWeightArgs& args, const WeightFormat& format, BlockPlace place,
                   LooseBlock& to) {
  alignas(kCacheLine) float part[kLanes][kGroupSize] = {};
  for (Index row = 0; row < std::min(kLanes, Extent(args.weight, 0) - place.first_row); ++row) {
    WidenPart(args.weight, place.first_row + row, place.first_column, kGroupSize, part[row]);
  }
  Vec columns[kGroupSize];
  for (Index i = 0; i < kGroupSize; i += kLanes) {
    for (Index row = 0; row < kLanes; ++row) columns[i + row] = Load(&part[row][i]);
    Transpose(columns + i);
  }
  const int bits = format.code.bits;
  (bits == 4 ? RoundGroup<4> : bits == 6 ? RoundGroup<6> : RoundGroup<8>)(columns, to);
}

}  // namespace infini::cpu
