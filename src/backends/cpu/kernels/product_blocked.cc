// The blocked product. Rows of `y` go along vector lanes, packed into panels that stay in the
// level-2 cache; a few rows of `x` at a time are copied to level 1 and broadcast against them.
// With a layer's weight as `x`, the large factor is never transposed and is fetched during the
// arithmetic, and only the activations are packed.

#include <algorithm>

#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

constexpr int kTileRows = kRegisters == 32 ? 12 : 6;
constexpr int kTileVectors = 2;
constexpr Index kPanelWidth = kTileVectors * kLanes;

// The summed axis is cut into blocks of at most this.
constexpr Index kMostDepth = 512;
constexpr Index kDepthBlock = 256;
// Rows of the copy of `x` lie this far apart, which spreads them over the cache's sets.
constexpr Index kStripStride = kMostDepth + 16;
constexpr Index kMostWidth = 256;
// Threads take rows of `x` in these units: whole tiles, and whole squares for a transposed output.
constexpr Index kRowUnit = 48;
constexpr Index kMostHeight = 5 * kRowUnit;
// Floats of `y` that are packed at a time for all threads.
constexpr Index kSlabSize = 2 << 20;

// The cache lines of a block with dense rows, to be fetched a few at a time.
class Lookahead {
 public:
  Lookahead() = default;

  Lookahead(const Matrix& block, Index turns) {
    if (block.column_stride != 1) return;
    start_ = block.data;
    row_bytes_ = block.row_stride * block.element_size();
    // One more, for rows that start inside a line.
    lines_per_row_ = CeilDiv(block.columns * block.element_size(), kCacheLine) + 1;
    rows_left_ = block.rows;
    lines_per_turn_ = CeilDiv(lines_per_row_ * block.rows, std::max<Index>(turns, 1));
  }

  INFINI_INLINE void Turn() {
    if (rows_left_ == 0) return;
    for (Index i = 0; i < lines_per_turn_; ++i) {
      Prefetch<Cache::kLevel2>(start_, offset_ + line_++ * kCacheLine);
    }
    if (line_ < lines_per_row_) return;
    line_ = 0;
    offset_ += row_bytes_;
    --rows_left_;
  }

 private:
  const char* start_ = nullptr;
  Index row_bytes_ = 0;
  Index lines_per_row_ = 0;
  Index lines_per_turn_ = 0;
  Index rows_left_ = 0;
  Index offset_ = 0;
  Index line_ = 0;
};

constexpr Index kStepsPerTurn = 4;

template <int kVectors>
[[gnu::noinline]] void MultiplyTile(const float* strip, const float* panel, Index depth,
                                    bool resumes, float* sums, Index stride, Lookahead& upcoming) {
  Tile<kTileRows, kVectors> tile;
  tile.Clear();
  Lookahead lookahead = upcoming;
  Index k = 0;
  for (; k + kStepsPerTurn <= depth; k += kStepsPerTurn) {
    lookahead.Turn();
    INFINI_UNROLL
    for (Index i = k; i < k + kStepsPerTurn; ++i) {
      tile.Add(strip + i, kStripStride, panel + i * kPanelWidth);
    }
  }
  for (; k < depth; ++k) tile.Add(strip + k, kStripStride, panel + k * kPanelWidth);
  upcoming = lookahead;
  if (resumes) {
    tile.ForEach(
        [=](Vec& sum, Index row, Index column) { sum += Load(sums + row * stride + column); });
  }
  tile.StoreTo(sums, stride);
}

// Packs up to `kPanelWidth` rows of `y` as `[y.columns, kPanelWidth]`.
void PackPanel(const Matrix& y, float* panel) {
  if (y.rows < kPanelWidth) std::fill_n(panel, y.columns * kPanelWidth, 0.0F);
  WidenMatrix(y.T(), panel, kPanelWidth);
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
        depth_block_(EvenPiece(depth_, kDepthBlock, 32)),
        width_(EvenPiece(product.y.rows, kMostWidth, kPanelWidth)) {}

  void Run() {
    const Index rows = product_.x.rows;
    const Index columns = product_.y.rows;
    const Index blocks = CeilDiv(columns, width_);
    if (rows <= kMostHeight && blocks >= ThreadCount()) {
      // Each block of `y` is used in one pass, so its thread packs it on the way.
      return ParallelChunks(blocks, [&](Index block) { MultiplyRows(0, rows, block * width_); });
    }
    const Index slab_width = EvenPiece(columns, std::max(width_, kSlabSize / (depth_ + 1)), width_);
    LocalMemory memory;
    slab_ = memory.Take<float>(slab_width * depth_);
    for (slab_start_ = 0; slab_start_ < columns; slab_start_ += slab_width) {
      const Index count = std::min(slab_width, columns - slab_start_);
      PackSlab(count);
      MultiplySlab(count);
    }
  }

 private:
  // The panels of one block of `y` lie together, by depth block and then by column.
  float* PackedBlock(Index column, Index k) const {
    return slab_ + (column - slab_start_) * depth_ + k * width_;
  }

  Index DepthAt(Index k) const { return std::min(depth_block_, depth_ - k); }
  Index WidthAt(Index column) const { return std::min(width_, product_.y.rows - column); }

  void PackBlock(Index column, Index k, float* panels) const {
    const Index depth = DepthAt(k);
    const Index width = WidthAt(column);
    // A few steps of depth across all panels at a time, where that is the order of memory.
    const Index steps = product_.y.HasDenseRows() ? depth : 16;
    for (Index step = 0; step < depth; step += steps) {
      for (Index i = 0; i < width; i += kPanelWidth) {
        PackPanel(product_.y.Block(column + i, k + step, std::min(kPanelWidth, width - i),
                                   std::min(steps, depth - step)),
                  panels + i * depth + step * kPanelWidth);
      }
    }
  }

  void PackSlab(Index count) const {
    const Index depth_blocks = CeilDiv(depth_, depth_block_);
    ParallelFor(CeilDiv(count, width_) * depth_blocks, width_ * depth_block_,
                [&](Index begin, Index end) {
                  for (Index i = begin; i < end; ++i) {
                    const Index column = slab_start_ + i / depth_blocks * width_;
                    const Index k = i % depth_blocks * depth_block_;
                    PackBlock(column, k, PackedBlock(column, k));
                  }
                });
  }

  void MultiplySlab(Index count) const {
    constexpr Index kLeastWork = 1 << 18;
    const Index rows = product_.x.rows;
    const Index units = CeilDiv(rows, kRowUnit);
    const Index least = CeilDiv(kLeastWork, kRowUnit * width_ * (depth_ + 1));
    ParallelTapered(CeilDiv(count, width_) * units, least, [&](Index begin, Index end) {
      for (Index block = begin / units; block * units < end; ++block) {
        MultiplyRows(std::max<Index>(0, begin - block * units) * kRowUnit,
                     std::min(rows, (end - block * units) * kRowUnit),
                     slab_start_ + block * width_);
      }
    });
  }

  // Finishes rows [begin, end) of the block of the output that starts at `column`.
  void MultiplyRows(Index begin, Index end, Index column) const {
    LocalMemory memory;
    auto* strip = memory.Take<float>(kTileRows * kStripStride);
    const Index height = EvenPiece(end - begin, kMostHeight, kRowUnit);
    const Index stride = width_ + kLanes;
    auto* sums = memory.Take<float>(height * stride);
    float* own_panels = slab_ == nullptr ? memory.Take<float>(width_ * depth_block_) : nullptr;
    for (Index top = begin; top < end; top += height) {
      const Index bottom = std::min(end, top + height);
      if (depth_ == 0) std::fill_n(sums, height * stride, 0.0F);
      for (Index k = 0; k < depth_; k += depth_block_) {
        if (own_panels != nullptr) PackBlock(column, k, own_panels);
        const float* panels = own_panels != nullptr ? own_panels : PackedBlock(column, k);
        for (Index row = top; row < bottom; row += kTileRows) {
          const Matrix next = row + kTileRows < bottom    ? Strip(row + kTileRows, bottom, k)
                              : k + depth_block_ < depth_ ? Strip(top, bottom, k + depth_block_)
                                                          : Strip(bottom, end, 0);
          MultiplyStrip(
              Strip(row, bottom, k), next, strip, panels, k > 0,
              Matrix::Of(sums + (row - top) * stride, kTileRows, WidthAt(column), stride));
        }
      }
      product_.Finish(Matrix::Of(sums, bottom - top, WidthAt(column), stride), top, column);
    }
  }

  Matrix Strip(Index row, Index end, Index k) const {
    return product_.x.Block(row, k, std::min<Index>(kTileRows, end - row), DepthAt(k));
  }

  static void MultiplyStrip(const Matrix& x, const Matrix& next, float* strip, const float* panels,
                            bool resumes, const Matrix& sums) {
    WidenMatrix(x, strip, kStripStride);
    std::fill(strip + x.rows * kStripStride, strip + kTileRows * kStripStride, 0.0F);
    Lookahead lookahead(next, CeilDiv(sums.columns, kPanelWidth) * (x.columns / kStepsPerTurn));
    for (Index i = 0; i < sums.columns; i += kPanelWidth) {
      const auto multiply =
          sums.columns - i > kLanes ? MultiplyTile<kTileVectors> : MultiplyTile<1>;
      multiply(strip, panels + i * x.columns, x.columns, resumes,
               reinterpret_cast<float*>(sums.At(0, i)), sums.row_stride, lookahead);
    }
  }

  const Product& product_;
  Index depth_;
  Index depth_block_;
  Index width_;
  float* slab_ = nullptr;
  Index slab_start_ = 0;
};

}  // namespace

void MultiplyBlocked(const Product& product) { BlockedProduct(product).Run(); }

}  // namespace infini::cpu
