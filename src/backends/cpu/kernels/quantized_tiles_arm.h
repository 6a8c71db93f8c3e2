// A step of the quantised product, by SMMLA. Sums stay in its squares until a tile is done.
#pragma once

#ifdef __ARM_FEATURE_MATMUL_INT8

#include "backends/cpu/kernels/arm_squares.h"
#include "backends/cpu/kernels/quantized_tiles.h"

namespace infini::cpu {

template <typename Kind, int kPairs>
struct SquareStep {
  using Input = InputOf<Kind>;

  static constexpr int kRows = 2 * kPairs;
  static constexpr int kStrips = 1;

  // Has each two rows take turns, eight values each, through the values of both.
  static void Arrange(Input* inputs, Index count) {
    for (Input* pair = inputs; pair < inputs + count; pair += 2) {
      const Input rows[] = {pair[0], pair[1]};
      for (Index i = 0; i < 2 * kSquares; ++i) {
        std::memcpy(pair[i / kSquares].values + i % kSquares * 8, rows[i % 2].values + i / 2 * 8,
                    8);
      }
    }
  }
  static constexpr auto kArrange = &Arrange;

  template <typename GroupOf>
  INFINI_INLINE static void Add(const Input* inputs, const GroupOf& group_of, Vec* sums) {
    const auto& group = group_of(0);
    IntVec weights[2][kSquares];
    INFINI_UNROLL
    for (int i = 0; i < 2 * kSquares; ++i) {
      weights[i % 2][i / 2] =
          TwoRowsOf(group.Factors(i / 2 * 2), group.Factors(i / 2 * 2 + 1), i % 2);
    }
    const Vec scales = group.Scales();
    const Vec offsets = group.Offsets();
    INFINI_UNROLL
    for (int pair = 0; pair < kPairs; ++pair, inputs += 2) {
      const Input& a = inputs[0];
      const Input& b = inputs[1];
      INFINI_UNROLL
      for (int half = 0; half < 2; ++half) {
        IntVec dots = Kind::kFactors == FactorRange::kSigned
                          ? IntVec{}
                          : IntVec{a.start, a.start, b.start, b.start};
        INFINI_UNROLL
        for (Index i = 0; i < kSquares; ++i) {
          const std::int8_t* rows = inputs[2 * i / kSquares].values + 2 * i % kSquares * 8;
          dots = AddSquare(dots, LoadAs<IntVec>(rows), weights[half][i]);
        }
        Vec& square = sums[2 * pair + half];
        square = AddGroup<Kind>(
            square, dots, ByColumn(scales, half), ByColumn(offsets, half),
            [&](auto member) { return Vec{a.*member, a.*member, b.*member, b.*member}; });
      }
    }
  }

  static void ToRows(Vec* sums) {
    for (int row = 0; row < kRows; row += 2) {
      const Vec squares[] = {sums[row], sums[row + 1]};
      for (int i = 0; i < 2; ++i) sums[row + i] = RowOfSquares(squares, i);
    }
  }

 private:
  // Along the depth of a group.
  static constexpr Index kSquares = Kind::kColumns / 8;

  INFINI_INLINE static Vec ByColumn(Vec v, int half) {
    return half == 0 ? Vec{v[0], v[1], v[0], v[1]} : Vec{v[2], v[3], v[2], v[3]};
  }
};

}  // namespace infini::cpu

#endif
