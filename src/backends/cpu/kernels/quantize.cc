// Rounds floats to a quantised format.

#include <algorithm>

#include "backends/cpu/kernels/quantized_block.h"
#include "backends/cpu/kernels/transpose.h"

namespace infini::cpu {
namespace {

// As integers, magnitudes keep their order and NaN is the largest.
INFINI_INLINE IntVec MagnitudeBits(Vec v) { return std::bit_cast<IntVec>(Abs(v)); }

// A kind of code has the level nearest to a value, and its code. The scales that are tried put a
// group's extreme at `-kFirstReach`, and then nearer by `kStep` each.
template <int kBits>
struct EvenCodes {
  static constexpr float kZero = 1 << (kBits - 1);
  static constexpr float kFirstReach = kZero + (kBits == 8 ? 0.0F : 0.75F);
  static constexpr float kStep = kBits == 8 ? 1.0F : 0.125F * (kBits - 2);

  INFINI_INLINE static Vec Level(Vec scaled) { return Clamp(scaled) + kRounder - kRounder; }
  INFINI_INLINE static BitVec Code(Vec scaled) {
    return std::bit_cast<BitVec>(Clamp(scaled) + (kRounder + kZero)) & 0xffU;
  }
  INFINI_INLINE static Vec Clamp(Vec v) { return Min(Max(v, Splat(-kZero)), Splat(kZero - 1)); }
};

struct BellCodes {
  static constexpr float kFirstReach = 35;
  static constexpr float kStep = 1;
  static constexpr auto& kLevels = ops::detail::kBellLevels;

  INFINI_INLINE static Vec Level(Vec scaled) {
    return Nearest(scaled, [](int code) { return kLevels[code]; });
  }
  INFINI_INLINE static BitVec Code(Vec scaled) {
    const Vec code = Nearest(scaled, [](int number) { return number; });
    return std::bit_cast<BitVec>(code + kRounder) & 0xffU;
  }
  template <typename Value>
  INFINI_INLINE static Vec Nearest(Vec scaled, const Value& value) {
    Vec found = Splat(value(0));
    INFINI_UNROLL
    for (int code = 1; code < 16; ++code) {
      const float bound = 0.5F * static_cast<float>(kLevels[code - 1] + kLevels[code]);
      found = scaled > bound ? Splat(static_cast<float>(value(code))) : found;
    }
    return found;
  }
};

// Of some scales that put `extreme` near the lowest level, the one with the least squared error.
template <typename Codes>
Vec SearchScale(const Vec* columns, Vec extreme) {
  constexpr int kCandidates = 8;
  Vec best = {};
  Vec least = Splat(kInfinity);
  for (int candidate = 0; candidate < kCandidates; ++candidate) {
    const float reach = Codes::kFirstReach - Codes::kStep * static_cast<float>(candidate);
    const Vec scale = RoundTo<BFloat16>(extreme * (-1 / reach));
    const Vec inverse = 1 / scale;
    Vec errors[4] = {};
    _Pragma("GCC unroll 4") for (int i = 0; i < kGroupSize; ++i) {
      const Vec scaled = columns[i] * inverse;
      const Vec miss = scaled - Codes::Level(scaled);
      errors[i % 4] += miss * miss;
    }
    const Vec error = (errors[0] + errors[1] + errors[2] + errors[3]) * (1 / (reach * reach));
    best = error < least ? scale : best;
    least = Min(error, least);
  }
  return best;
}

// `columns` has a row of the weight in each lane.
template <typename Codes>
void RoundGroup(const Vec* columns, LooseBlock& to) {
  Vec extreme = {};
  for (int i = 0; i < kGroupSize; ++i) {
    extreme = MagnitudeBits(columns[i]) > MagnitudeBits(extreme) ? columns[i] : extreme;
  }
  const IntVec ordinary = (Abs(extreme) >= kLeastMagnitude) & (Abs(extreme) < kInfinity);
  const Vec scale = SearchScale<Codes>(columns, ordinary ? extreme : Splat(1));
  const Vec inverse = ordinary ? 1 / scale : Vec{};
  BitVec quads[kQuads] = {};
  INFINI_UNROLL
  for (int i = 0; i < kGroupSize; ++i) {
    quads[i / 4] |= Codes::Code(columns[i] * inverse) << (i % 4 * 8);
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
  constexpr void (*kByBits[])(const Vec*, LooseBlock&) = {
      RoundGroup<EvenCodes<4>>, RoundGroup<EvenCodes<5>>, RoundGroup<EvenCodes<6>>, nullptr,
      RoundGroup<EvenCodes<8>>};
  (format.code.IsTable() ? RoundGroup<BellCodes> : kByBits[format.code.bits - 4])(columns, to);
}

}  // namespace infini::cpu
