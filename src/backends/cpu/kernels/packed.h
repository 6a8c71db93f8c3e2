// The kernels for each kind of packed weight.
#pragma once

#include <algorithm>
#include <span>

#include "backends/cpu/kernels/rows.h"
#include "ops/args/pack_weight.h"
#include "ops/packed.h"

namespace infini::cpu {

using ops::detail::kWeightFormats;
using ops::detail::WeightFormat;

inline constexpr Index kGroupSize = ops::detail::kPackedGroupSize;

inline Index GroupCount(const Tensor& matrix) { return CeilDiv(Extent(matrix, -1), kGroupSize); }

struct Span {
  Index begin;
  Index end;
};

// `out = input @ weight.T + bias`.
struct PackedProduct {
  const Tensor& input;
  const char* weights;
  // In `kWeightFormats`.
  std::size_t format;
  // Null if there is none.
  const float* bias;
  const Tensor& out;
  // If set, where each row of `out` starts, in elements, in place of its stride.
  const Index* row_offsets = nullptr;

  // Writes a vector of columns for `height` rows, but nothing outside `out`.
  void Finish(const Vec* sums, Index first_row, Index height, Index column) const;
};

void PackFloats(const Tensor& weight, const WeightFormat& format, const Tensor& packed);
// In either layout.
void PackQuantized(const ops::PackWeightArgs& args);

// These write whole groups.
void UnpackFloats(const Tensor& packed, const WeightFormat& format, Index row, Index groups,
                  float* to);
void UnpackQuantized(const Tensor& packed, const WeightFormat& format, Index row, Index groups,
                     float* to);

// FP8 counts as floats.
void MultiplyByFloats(const PackedProduct& product, bool may_round);
void MultiplyByIntegers(const PackedProduct& product);

// The steps of those products, with the same bits, for a caller that picks the rows and shares out
// the work itself. The count of rows chooses the tiles.
struct ProductSteps {
  // Of a rounded row, by itself or in a tile.
  Index row_bytes;
  // How much of the input stays in the cache while the weights pass.
  Index band_bytes;
  void (*round)(const Tensor& input, Index row, char* to);
  // With those that fill the last tile.
  Index (*padded_rows)(Index rows);
  void (*gather)(std::span<const char* const> rounded, Index groups, char* tiles);
  // `columns` starts at a multiple of 32. Only the width of the product's `input` counts.
  void (*multiply)(const PackedProduct& product, char* tiles, Span columns);
};

ProductSteps StepsForFloats(const Tensor& input, std::size_t format, bool may_round);
ProductSteps StepsForIntegers(const Tensor& input, std::size_t format);

// `kMatrix` is the argument that has the weight's columns.
template <typename Args, Tensor Args::* kMatrix>
const char* DeclinesPlain(const Args& args, const rt::Launch& /*launch*/) {
  const auto layout =
      ops::detail::PackedLayout::Blocked(ops::detail::WeightFormatNamed(args.format));
  return layout.Fits(args.packed, (args.*kMatrix).size(-1))
             ? nullptr
             : "does not take a weight in the layout of the composed slot";
}

// The part of a row of a float matrix that starts at `column`, as `count` f32 values. Zeros follow
// the end of the row.
inline void WidenPart(const Tensor& matrix, Index row, Index column, Index count, float* to) {
  const Index present = std::min(count, Extent(matrix, 1) - column);
  Widen(Address(matrix, row * matrix.stride(0) + column * matrix.stride(1)), matrix.dtype(),
        matrix.stride(1), present, to);
  std::fill(to + present, to + count, 0.0F);
}

}  // namespace infini::cpu
