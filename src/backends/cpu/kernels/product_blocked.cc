// The blocked product. Rows of `y` go along vector lanes, packed into panels that stay in the
// level-2 cache, and a strip of a few rows of `x` at a time is broadcast against them. With a
// layer's weight as `x`, the large factor is never transposed and is fetched during the
// arithmetic; only the activations are packed.

#include <algorithm>

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

constexpr int kTileRows = kRegisters == 32 ? 8 : 6;
constexpr int kTileVectors = kRegisters == 32 ? 3 : 2;
constexpr Index kPanelWidth = kTileVectors * kLanes;

// A block of `y` fills about half of the level-2 cache of a processor with this vector width.
constexpr Index kMostDepth = kLanes == 16 ? 768 : 384;
constexpr Index kMostWidth = 192;
// Rows of a copied strip lie this far apart, which spreads them over the cache's sets.
constexpr Index kStripStride = kMostDepth + 16;
// Threads take rows of `x` in these units: whole tiles, and whole squares for a transposed output.
constexpr Index kRowUnit = 48;
// Rows whose partial sums are held at a time.
constexpr Index kMostHeight = 22 * kRowUnit;
// Floats of `y` that are packed at a time for all threads.
constexpr Index kSlabSize = Index{2} << 20;
constexpr Index kStepsPerTurn = 8;

struct Upcoming {
  Lookahead strip;
  Lookahead out;
};

// `strip` is f32, with `kTileRows` dense rows.
template <int kVectors>
[[gnu::noinline]] void MultiplyTile(const Matrix& strip, const float* panel, bool resumes,
                                    float* sums, Index stride, Upcoming& upcoming) {
  const auto* scalars = reinterpret_cast<const float*>(strip.data);
  const Index scalar_stride = strip.row_stride;
  const Index depth = strip.columns;
  Tile<kTileRows, kVectors> tile;
  tile.Clear();
  Index k = 0;
  for (; k + kStepsPerTurn <= depth; k += kStepsPerTurn) {
    upcoming.strip.Turn();
    upcoming.out.Turn();
    INFINI_UNROLL
    for (Index i = 0; i < kStepsPerTurn; ++i) {
      tile.Add(scalars + k + i, scalar_stride, panel + (k + i) * kPanelWidth);
    }
  }
  for (; k < depth; ++k) tile.Add(scalars + k, scalar_stride, panel + k * kPanelWidth);
  if (resumes) {
    tile.ForEach(
        [=](Vec& sum, Index row, Index column) { sum += Load(sums + row * stride + column); });
  }
  tile.StoreTo(sums, stride);
}

// The narrowest tile that covers `columns`, or else the widest.
template <int kVectors = kTileVectors>
auto TileFor(Index columns) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return TileFor<kVectors - 1>(columns);
  }
  return MultiplyTile<kVectors>;
}

// `x` as a whole tile's rows of dense f32, copied to `buffer` unless it is that already.
Matrix AsStrip(const Matrix& x, float* buffer) {
  if (x.dtype == DataType::kFloat32 && x.column_stride == 1 && x.rows == kTileRows) return x;
  WidenMatrix(x, buffer, kStripStride);
  for (Index row = x.rows; row < kTileRows; ++row) {
    std::fill_n(buffer + row * kStripStride, x.columns, 0.0F);
  }
  return Matrix::Of(buffer, kTileRows, x.columns, kStripStride);
}

// Packs `y` as panels, each `[y.columns, kPanelWidth]`.
void Pack(const Matrix& y, float* panels) {
  const Index depth = y.columns;
  if (y.rows % kLanes != 0) {
    std::fill_n(panels + y.rows / kPanelWidth * kPanelWidth * depth, kPanelWidth * depth, 0.0F);
  }
  // A few steps of depth across all panels at a time, where that is the order of memory.
  const Index steps = y.HasDenseRows() ? depth : 16;
  for (Index k = 0; k < depth; k += steps) {
    for (Index i = 0; i < y.rows; i += kPanelWidth) {
      const Matrix part =
          y.Block(i, k, std::min(kPanelWidth, y.rows - i), std::min(steps, depth - k));
      WidenMatrix(part.T(), panels + i * depth + k * kPanelWidth, kPanelWidth);
    }
  }
}

// The length of each of the fewest equal pieces, of whole units and at most `most`, in `total`.
Index EvenPiece(Index total, Index most, Index unit) {
  return std::max(unit, RoundUp(CeilDiv(total, std::max<Index>(1, CeilDiv(total, most))), unit));
}

class BlockedProduct {
 public:
  explicit BlockedProduct(const Product& product)
      : product_(product),
        depth_(product.depth()),
        depth_block_(EvenPiece(depth_, kMostDepth, 32)) {}

  void Run() {
    const Index rows = product_.x.rows;
    const Index columns = product_.y.rows;
    const Index threads = ThreadCount();
    if (rows <= kMostHeight && (threads == 1 || columns >= threads * kMostWidth / 2)) {
      // Each block of `y` is used in one pass, so its thread packs it on the way.
      const Index vectors = CeilDiv(columns, kLanes);
      const Index blocks = RoundUp(CeilDiv(columns, kMostWidth), threads);
      return ParallelChunks(blocks, [&](Index block) {
        const Index first = vectors * block / blocks * kLanes;
        const Index end = std::min(columns, vectors * (block + 1) / blocks * kLanes);
        MultiplyBlock({0, rows, first, end - first, nullptr});
      });
    }
    const Index width = EvenPiece(columns, kMostWidth, kPanelWidth);
    const Index slab_width = EvenPiece(columns, std::max(width, kSlabSize / (depth_ + 1)), width);
    LocalMemory memory;
    auto* slab = memory.Take<float>(slab_width * depth_);
    for (Index first = 0; first < columns; first += slab_width) {
      MultiplySlab(first, std::min(slab_width, columns - first), width, slab);
    }
  }

 private:
  // Part of the output.
  struct Block {
    Index top;
    Index bottom;
    Index column;
    Index width;
    // Its rows of `y`, packed by depth block and then by panel; or null.
    float* packed;

    Index packed_width() const { return RoundUp(width, kPanelWidth); }
  };

  Index DepthAt(Index k) const { return std::min(depth_block_, depth_ - k); }

  Matrix PartOfY(const Block& block, Index k) const {
    return product_.y.Block(block.column, k, block.width, DepthAt(k));
  }

  Matrix Strip(Index row, Index end, Index k) const {
    return product_.x.Block(row, k, std::min<Index>(kTileRows, end - row), DepthAt(k));
  }

  // Packs `count` rows of `y` once, then lets the threads share out the rows of `x`.
  void MultiplySlab(Index first, Index count, Index width, float* slab) const {
    constexpr Index kLeastWork = 1 << 18;
    const auto block_at = [&](Index number, Index top, Index bottom) {
      return Block{top, bottom, first + number * width, std::min(width, count - number * width),
                   slab + number * width * depth_};
    };
    const Index blocks = CeilDiv(count, width);
    const Index panels = width / kPanelWidth;
    const Index pieces = CeilDiv(depth_, depth_block_) * panels;
    ParallelFor(blocks * pieces, kPanelWidth * depth_block_, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const Block block = block_at(i / pieces, 0, 0);
        const Index k = i % pieces / panels * depth_block_;
        const Index row = i % panels * kPanelWidth;
        if (row >= block.width) continue;
        Pack(PartOfY(block, k).Block(row, 0, std::min(kPanelWidth, block.width - row), DepthAt(k)),
             block.packed + k * block.packed_width() + row * DepthAt(k));
      }
    });
    const Index rows = product_.x.rows;
    const Index units = CeilDiv(rows, kRowUnit);
    const Index least = CeilDiv(kLeastWork, kRowUnit * width * (depth_ + 1));
    ParallelTapered(blocks * units, least, [&](Index begin, Index end) {
      for (Index number = begin / units; number * units < end; ++number) {
        MultiplyBlock(block_at(number, std::max<Index>(0, begin - number * units) * kRowUnit,
                               std::min(rows, (end - number * units) * kRowUnit)));
      }
    });
  }

  void MultiplyBlock(const Block& block) const {
    LocalMemory memory;
    auto* strip = memory.Take<float>(kTileRows * kStripStride);
    // With one block of depth no sums are kept, and a single unit's buffer stays in cache.
    const bool keeps_sums = depth_ > depth_block_;
    const Index height = EvenPiece(block.bottom - block.top, kMostHeight, kRowUnit);
    const Index stride = RoundUp(block.width, 32) + 16;
    auto* sums = memory.Take<float>((keeps_sums ? height : kRowUnit) * stride);
    auto* own_panels = memory.Take<float>(block.packed ? 0 : block.packed_width() * depth_block_);
    for (Index top = block.top; top < block.bottom; top += height) {
      const Index bottom = std::min(block.bottom, top + height);
      for (Index k = 0; k < depth_ || k == 0; k += depth_block_) {
        if (block.packed == nullptr) Pack(PartOfY(block, k), own_panels);
        const float* panels = block.packed ? block.packed + k * block.packed_width() : own_panels;
        const bool last = k + depth_block_ >= depth_;
        for (Index row = top; row < bottom; row += kRowUnit) {
          const Index end = std::min(bottom, row + kRowUnit);
          const Matrix next = end < bottom ? Strip(end, bottom, k)
                              : last       ? Strip(bottom, block.bottom, 0)
                                           : Strip(top, bottom, k + depth_block_);
          const Matrix unit = Matrix::Of(sums + (keeps_sums ? row - top : 0) * stride, end - row,
                                         block.width, stride);
          MultiplyUnit(row, block.column, k, panels, unit, next, strip);
          if (last) product_.Finish(unit, row, block.column);
        }
      }
    }
  }

  // Adds one block of depth to `sums`, the part of the output at `top`, `column`.
  void MultiplyUnit(Index top, Index column, Index k, const float* panels, const Matrix& sums,
                    const Matrix& next_strip, float* buffer) const {
    const Index bottom = top + sums.rows;
    const Index turns = CeilDiv(sums.columns, kPanelWidth) * (DepthAt(k) / kStepsPerTurn);
    Upcoming upcoming;
    if (k + depth_block_ >= depth_) {
      upcoming.out = {product_.out.Block(top, column, sums.rows, sums.columns),
                      turns * CeilDiv(sums.rows, kTileRows)};
    }
    for (Index row = top; row < bottom; row += kTileRows) {
      const Index next = row + kTileRows;
      upcoming.strip = {next < bottom ? Strip(next, bottom, k) : next_strip, turns};
      const Matrix strip = AsStrip(Strip(row, bottom, k), buffer);
      for (Index i = 0; i < sums.columns; i += kPanelWidth) {
        TileFor(sums.columns - i)(strip, panels + i * strip.columns, k > 0,
                                  reinterpret_cast<float*>(sums.At(row - top, i)), sums.row_stride,
                                  upcoming);
      }
    }
  }

  const Product& product_;
  Index depth_;
  Index depth_block_;
};

}  // namespace

void MultiplyBlocked(const Product& product) { BlockedProduct(product).Run(); }

}  // namespace infini::cpu
