// Products with few rows, as in decoding. Memory sets their speed, so they read the large factor
// once, as several long streams that the processor can fetch ahead of use.

#include <algorithm>
#include <bit>

#include "backends/cpu/isa.h"
#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/pairs.h"
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// A thread's share is at least this many elements of the large factor.
constexpr Index kLeastWork = 16384;

// `x` as f32, with zeros up to `rows` rows and to whole vectors.
Matrix WidenPadded(const Matrix& x, Index rows, LocalMemory& memory) {
  // The extra vector keeps rows of a power of two in length out of each other's cache sets.
  const Index stride = RoundUp(x.columns, kLanes) + kLanes;
  auto* data = memory.Take<float>(rows * stride);
  for (Index row = 0; row < rows; ++row) {
    std::fill(data + row * stride + (row < x.rows ? x.columns : 0), data + (row + 1) * stride, 0);
  }
  WidenMatrix(x, data, stride);
  return Matrix::Of(data, rows, x.columns, stride);
}

template <typename T>
constexpr Index kLineOf = kCacheLine / sizeof(T);

// Adds the dot of each row of `x` with each of `y` to `sums [kRows, y.rows]`. The part of `x` that
// meets whole lines of `y` is in the order of their pairs.
template <typename T, int kRows, int kStreams = std::min(4, (kRegisters - 1) / (kRows + 1)),
          Index kAheadBytes = (kRows < 8 ? 1024 : 2048), Cache kCache = Cache::kLevel2>
void DotRows(const Matrix& x, const Matrix& y, float* sums) {
  constexpr Index kLine = kLineOf<T>;
  const auto* inputs = reinterpret_cast<const float*>(x.data);
  const Index input_stride = x.row_stride;
  const Index depth = x.columns;
  // Near the end of a row, the look ahead moves on to the next.
  const Index gap = y.row_stride - depth;
  constexpr Index kAhead = kAheadBytes / sizeof(T);
  const Index ahead = gap == 0 ? kAhead : std::min(depth, kAhead);
  const Index spacing = CeilDiv(y.rows, kStreams);
  for (Index first = 0; first < spacing; ++first) {
    const T* streams[kStreams];
    for (int s = 0; s < kStreams; ++s) {
      streams[s] = reinterpret_cast<const T*>(y.At(std::min(first + s * spacing, y.rows - 1), 0));
    }
    Tile<kRows, kStreams> tile;
    tile.Clear();
    const auto step = [&](Index k, auto weights_of) __attribute__((always_inline)) {
      Vec weights[kStreams];
      INFINI_UNROLL
      for (int s = 0; s < kStreams; ++s) weights[s] = weights_of(streams[s]);
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vec input = InRegister(Load(inputs + row * input_stride + k));
        INFINI_UNROLL
        for (int s = 0; s < kStreams; ++s) tile.sums[row][s] += input * weights[s];
      }
    };
    Index k = 0;
    for (; k + kLine <= depth; k += kLine) {
      const Index upcoming = k + ahead + (k + ahead < depth ? 0 : gap);
      INFINI_UNROLL
      for (int s = 0; s < kStreams; ++s) Prefetch<kCache>(streams[s], upcoming * Index{sizeof(T)});
      INFINI_UNROLL
      for (Index i = 0; i < kLine; i += kLanes) {
        step(k + i, [=](const T* row) __attribute__((always_inline)) {
          if constexpr (!kPairIsUnzipped<T>) return Load(row + k + i);
          return LoadPair(row + k + i / kPair * kPair)[i / kLanes % 2];
        });
      }
    }
    for (; k < depth; k += kLanes) {
      step(k, [=](const T* row) { return LoadFirst(row + k, std::min(kLanes, depth - k)); });
    }
    tile.ForEach([&](Vec& sum, Index row, Index column) {
      const Index place = first + column / kLanes * spacing;
      if (place < y.rows) sums[row * y.rows + place] += SumOfLanes(sum);
    });
  }
}

// Adds `kDepth` columns of `y`, weighted by each row of `x`, to `sums [x.rows, y.rows]`.
template <typename T, int kDepth>
void AddColumns(const Matrix& x, const Matrix& y, Index k, float* sums) {
  const auto* columns = reinterpret_cast<const T*>(y.At(0, k));
  const auto* inputs = reinterpret_cast<const float*>(x.At(0, k));
  const Index length = y.rows;
  ForEachVector(length, [=, rows = x.rows, input_stride = x.row_stride, stride = y.column_stride](
                            Index i, auto lanes) {
    Vec weights[kDepth];
    INFINI_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      Prefetch(columns + d * stride + i, kDepth * stride * Index{sizeof(T)});
      weights[d] = lanes.Load(columns + d * stride + i);
    }
    for (Index row = 0; row < rows; ++row) {
      Vec sum = lanes.Load(sums + row * length + i);
      INFINI_UNROLL
      for (int d = 0; d < kDepth; ++d) sum += inputs[row * input_stride + d] * weights[d];
      lanes.Store(sums + row * length + i, sum);
    }
  });
}

}  // namespace

void MultiplyFewByDenseRows(const Product& product) {
  constexpr Index kUnit = 48;
  constexpr Index kMostRows = 64 * kUnit;
  LocalMemory shared;
  const auto rows = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(product.x.rows)));
  const Matrix x = WidenPadded(product.x, rows, shared);
  const auto dot = rt::VisitFloat(product.y.dtype, [&]<typename T>(T) {
    for (Index row = 0; row < product.x.rows; ++row) {
      ToPairOrder<T>(reinterpret_cast<float*>(x.At(row, 0)), x.columns / kLineOf<T> * kLineOf<T>);
    }
    if (rows == 1 && PrefersFewStreams()) return DotRows<T, 1, 2, 4096, Cache::kLevel1>;
    if (rows == 1) return ProcessorIsAmd() ? DotRows<T, 1> : DotRows<T, 1, 8>;
    if (rows == 2) return DotRows<T, 2>;
    return rows == 4 ? DotRows<T, 4> : DotRows<T, kFewRows>;
  });
  // This much of each row of `x` stays in the level-1 cache. Zen 4 loses more by breaking the
  // streams than by reading a few rows from level 2.
  const Index slice = (rows <= 4 && ProcessorIsZen4() ? 32768 : 8192) / rows;
  const Index least = CeilDiv(kLeastWork, kUnit * (product.depth() + 1));
  ParallelTapered(CeilDiv(product.y.rows, kUnit), least, [&](Index begin, Index end) {
    LocalMemory memory;
    const Index last = std::min(end * kUnit, product.y.rows);
    auto* sums = memory.Take<float>(rows * std::min(kMostRows, last - begin * kUnit));
    for (Index first = begin * kUnit; first < last; first += kMostRows) {
      const Index count = std::min(kMostRows, last - first);
      std::fill_n(sums, rows * count, 0.0F);
      for (Index k = 0; k < product.depth(); k += slice) {
        const Index depth = std::min(slice, product.depth() - k);
        dot(x.Block(0, k, rows, depth), product.y.Block(first, k, count, depth), sums);
      }
      product.Finish(Matrix::Of(sums, product.x.rows, count, count), 0, first);
    }
  });
}

void MultiplyFewByDenseColumns(const Product& product) {
  constexpr int kDepth = 8;
  LocalMemory shared;
  const Index rows = product.x.rows;
  const Index depth = product.depth();
  const Matrix x = WidenPadded(product.x, rows, shared);
  const Index even_share =
      std::max(CeilDiv(product.y.rows, ThreadCount()), kLeastWork / (depth + 1));
  const Index width = std::min(RoundUp(even_share, kCacheLine), 8192 / rows / kLanes * kLanes);
  ParallelChunks(CeilDiv(product.y.rows, width), [&](Index chunk) {
    LocalMemory memory;
    const Index first = chunk * width;
    const Matrix y = product.y.Block(first, 0, std::min(width, product.y.rows - first), depth);
    auto* sums = memory.Take<float>(rows * y.rows);
    std::fill_n(sums, rows * y.rows, 0.0F);
    rt::VisitFloat(y.dtype, [&]<typename T>(T) {
      Index k = 0;
      for (; k + kDepth <= depth; k += kDepth) AddColumns<T, kDepth>(x, y, k, sums);
      for (; k < depth; ++k) AddColumns<T, 1>(x, y, k, sums);
    });
    product.Finish(Matrix::Of(sums, rows, y.rows, y.rows), 0, first);
  });
}

}  // namespace infini::cpu
