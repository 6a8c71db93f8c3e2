#include "backends/cpu/kernels/product.h"

#include <algorithm>

#include "backends/cpu/isa.h"
#include "backends/cpu/kernels/product_bf16.h"

namespace infini::cpu {

void Product::Finish(const Matrix& sums, Index row, Index column) const {
  constexpr Index kPiece = 256;
  auto* values = reinterpret_cast<float*>(sums.data);
  if (addend || alpha != 1) {
    alignas(kCacheLine) float added[kPiece] = {};
    for (Index r = 0; r < sums.rows; ++r) {
      for (Index start = 0; start < sums.columns; start += kPiece) {
        const Index count = std::min(kPiece, sums.columns - start);
        if (addend) {
          Widen(addend->At(row + r, column + start), addend->dtype, addend->column_stride, count,
                added);
        }
        float* piece = values + r * sums.row_stride + start;
        ForEachVector(count, [&, a = alpha, b = addend ? beta : 0](Index i, auto lanes) {
          lanes.Store(piece + i, a * lanes.Load(piece + i) + b * Load(added + i));
        });
      }
    }
  }
  NarrowMatrix(values, sums.row_stride, out.Block(row, column, sums.rows, sums.columns));
}

void Multiply(const Product& product) {
  const Product wide = product.x.rows <= product.y.rows ? product : product.Mirrored();
  const Index rows = wide.x.rows;
  const bool suits_several =
      rows <= kSeveralRows && wide.y.HasDenseRows() && wide.depth() >= kLeastDepthOfSeveral;
  // f32 weights need no widening, so they gain from sharing lanes at fewer rows. On Zen 4 all do,
  // until there are rows enough for bf16 pairs.
  const bool shares_early =
      wide.y.dtype == DataType::kFloat32 || (rows <= kFewRows && kLanes == 16 && ProcessorIsZen4());
  if (suits_several && rows > 4 && shares_early) return MultiplySeveralByDenseRows(wide);
  if (rows <= kFewRows) {
    if (wide.y.HasDenseRows()) return MultiplyFewByDenseRows(wide);
    if (wide.y.HasDenseColumns()) return MultiplyFewByDenseColumns(wide);
  }
  if (MultiplyAsPairs(wide.Mirrored())) return;
  if (suits_several) return MultiplySeveralByDenseRows(wide);
  // Packing the smaller factor costs least, unless that leaves both to be transposed.
  const bool packs_larger = wide.x.HasDenseRows() && !wide.y.HasDenseRows();
  MultiplyBlocked(packs_larger ? wide : wide.Mirrored());
}

}  // namespace infini::cpu
