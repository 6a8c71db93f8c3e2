#pragma once

#include <optional>

#include "backends/cpu/kernels/matrix.h"

namespace infini::cpu {

// `out = alpha * x @ y.T + beta * addend`. Both factors have the summed axis as their columns, so
// that either can play either part.
struct Product {
  Matrix x;
  Matrix y;
  Matrix out;
  std::optional<Matrix> addend = std::nullopt;
  float alpha = 1;
  float beta = 1;
  // Whether each f32 of `x` and `y` is really two bf16. For `MultiplyBlocked` only.
  bool paired = false;

  Index depth() const { return x.columns; }

  // The same product with `x` and `y` exchanged.
  Product Mirrored() const {
    return {y, x, out.T(), addend ? std::optional(addend->T()) : std::nullopt, alpha, beta, paired};
  }

  // Turns the finished `sums`, which it may change, into the block of `out` at `row`, `column`.
  void Finish(const Matrix& sums, Index row, Index column) const;
};

// Picks among those below.
void Multiply(const Product& product);

// For an `x` of at most this many rows, `y` is read once, in place, at the speed of memory.
inline constexpr Index kFewRows = kLanes > 8 ? 8 : 4;
void MultiplyFewByDenseRows(const Product& product);
void MultiplyFewByDenseColumns(const Product& product);

// The same for an `x` of up to this many, where arithmetic takes as long as memory, or longer.
inline constexpr Index kSeveralRows = kRegisters == 32 ? 5 * kLanes / 2 : kLanes;
// With less depth, adding up each row's lanes costs more than they save.
inline constexpr Index kLeastDepthOfSeveral = 256;
void MultiplySeveralByDenseRows(const Product& product);

// Any product. `y` is packed and `x` is streamed past it.
void MultiplyBlocked(const Product& product);

}  // namespace infini::cpu
