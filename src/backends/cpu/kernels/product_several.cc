// Products with several rows, as in decoding a batch. The large factor is read once, as long
// streams, and broadcast against the small one. With a lane for each of so few rows, loads would
// outnumber what the processor can do, so each row takes 2 or 4 lanes, for as many steps of depth.

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/pairs.h"
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// `kGroup` floats, repeated along a vector.
template <int kGroup>
INFINI_INLINE Vec Repeat(const float* from) {
#ifdef __AVX512F__
  if constexpr (kGroup == 4) return _mm512_broadcast_f32x4(LoadAs<__m128>(from));
#endif
  using Longs = std::uint64_t __attribute__((vector_size(sizeof(Vec))));
  return std::bit_cast<Vec>(Longs{} + LoadAs<std::uint64_t>(from));
}

template <typename T>
INFINI_INLINE void WidenPair(const T* from, float* to) {
  const auto [first, second] = LoadPair(from);
  Store(to, first);
  Store(to + kLanes, second);
}

// Depth goes in chunks of `kPair`, each in the order that `LoadPair` gives for `T`.
template <typename T, int kGroup, int kStreams, int kVectors>
class SeveralRows {
 public:
  static void Multiply(const Product& product) {
    constexpr Index kUnit = 48;
    constexpr Index kMostRows = 8 * kUnit;
    constexpr Index kLeastWork = 8192;
    // This much of the panel stays in the level-2 cache.
    constexpr Index kSlice = RoundUp(8192 * kGroup / kVectors, kCacheLine);
    const Index depth = product.depth();
    LocalMemory shared;
    auto* panel = shared.Take<float>(RoundUp(depth, kPair) * kRows);
    Pack(product.x, panel);
    const Product mirrored = product.Mirrored();
    const Index least = CeilDiv(kLeastWork, kUnit * (depth + 1));
    ParallelTapered(CeilDiv(product.y.rows, kUnit), least, [&](Index begin, Index end) {
      LocalMemory memory;
      const Index last = std::min(end * kUnit, product.y.rows);
      auto* sums = memory.Take<float>(kMostRows * kRows + kLanes);
      for (Index first = begin * kUnit; first < last; first += kMostRows) {
        const Index count = std::min(kMostRows, last - first);
        std::fill_n(sums, count * kRows, 0.0F);
        for (Index k = 0; k < depth; k += kSlice) {
          Add(product.y.Block(first, k, count, std::min(kSlice, depth - k)), panel + k * kRows,
              sums);
        }
        mirrored.Finish(Matrix::Of(sums, count, product.x.rows, kRows), first, 0);
      }
    });
  }

 private:
  static constexpr Index kRows = kVectors * kLanes / kGroup;
  static constexpr int kSteps = kPair / kGroup;
  static constexpr bool kWidens = !std::is_same_v<T, float>;
  using Sums = Tile<kStreams, kVectors>;

  // To `[depth / kGroup, kRows, kGroup]`, with zeros past the last row and column.
  static void Pack(const Matrix& x, float* panel) {
    constexpr Index kPiece = 4 * kPair;
    alignas(kCacheLine) float rows[kRows * kPiece] = {};
    for (Index k = 0; k < x.columns; k += kPiece) {
      const Index length = std::min(kPiece, x.columns - k);
      if (length < kPiece) std::ranges::fill(rows, 0.0F);
      WidenMatrix(x.Block(0, k, x.rows, length), rows, kPiece);
      ToPairOrder<T>(rows, x.rows * kPiece);
      for (Index i = 0; i < RoundUp(length, kPair); i += kGroup) {
        INFINI_UNROLL
        for (Index row = 0; row < kRows; ++row) {
          std::memcpy(panel + (k + i) * kRows + row * kGroup, rows + row * kPiece + i,
                      kGroup * sizeof(float));
        }
      }
    }
  }

  // Adds `y @ panel` to `sums [y.rows, kRows]`.
  [[gnu::noinline]] static void Add(const Matrix& y, const float* panel, float* sums) {
    const Index spacing = CeilDiv(y.rows, kStreams);
    for (Index first = 0; first < spacing; ++first) {
      const T* streams[kStreams];
      for (int s = 0; s < kStreams; ++s) {
        streams[s] = reinterpret_cast<const T*>(y.At(std::min(first + s * spacing, y.rows - 1), 0));
      }
      alignas(kCacheLine) float lanes[kStreams][kRows * kGroup];
      Dot(streams, y.columns, y.row_stride - y.columns, panel, lanes[0]);
      for (Index s = 0; s < kStreams && first + s * spacing < y.rows; ++s) {
        float* row = sums + (first + s * spacing) * kRows;
        for (Index i = 0; i < kRows; ++i) {
          const float* group = lanes[s] + i * kGroup;
          row[i] +=
              kGroup == 2 ? group[0] + group[1] : (group[0] + group[1]) + (group[2] + group[3]);
        }
      }
    }
  }

  // `chunk_of(s)` is the current chunk of stream `s`, as f32.
  template <typename ChunkOf>
  INFINI_INLINE static void Step(Sums& tile, ChunkOf chunk_of, const float* panel, int step) {
    Vec factors[kVectors];
    INFINI_UNROLL
    for (int v = 0; v < kVectors; ++v)
      factors[v] = InRegister(Load(panel + (step * kVectors + v) * kLanes));
    INFINI_UNROLL
    for (int s = 0; s < kStreams; ++s) {
      const Vec weights = Repeat<kGroup>(chunk_of(s) + step * kGroup);
      INFINI_UNROLL
      for (int v = 0; v < kVectors; ++v)
        tile.sums[s][v] = AddProduct(tile.sums[s][v], weights, factors[v]);
    }
  }

  // f32 is read where it lies. Otherwise the streams' next chunks are widened during the arithmetic
  // on the current ones.
  [[gnu::noinline]] static void Dot(const T* const* streams, Index depth, Index gap,
                                    const float* panel, float* lanes) {
    alignas(kCacheLine) float chunks[2][kStreams * kPair];
    float* current = chunks[0];
    float* next = chunks[1];
    const auto widened = [&](int s) { return current + s * kPair; };
    const Index whole = depth / kPair * kPair;
    // Near the end of a row, the look ahead moves on to the next.
    const Index ahead = std::min<Index>(depth, 1024 / sizeof(T));
    Sums tile;
    tile.Clear();
    if (kWidens && whole > 0) {
      for (int s = 0; s < kStreams; ++s) WidenPair(streams[s], current + s * kPair);
    }
    for (Index k = 0; k < whole; k += kPair, panel += kPair * kRows, std::swap(current, next)) {
      const Index following = std::min(k + kPair, whole - kPair);
      const Index upcoming = k + ahead + (k + ahead < depth ? 0 : gap);
      INFINI_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        INFINI_UNROLL
        for (int s = step * kStreams / kSteps; s < (step + 1) * kStreams / kSteps; ++s) {
          PrefetchPair<kWidens ? Cache::kLevel2 : Cache::kLevel1>(streams[s], upcoming);
          if (kWidens) WidenPair(streams[s] + following, next + s * kPair);
        }
        if constexpr (kWidens) {
          Step(tile, widened, panel, step);
        } else {
          Step(tile, [=](int s) { return streams[s] + k; }, panel, step);
        }
      }
    }
    if (whole < depth) {
      for (int s = 0; s < kStreams; ++s) {
        T tail[kPair] = {};
        std::copy(streams[s] + whole, streams[s] + depth, tail);
        WidenPair(tail, current + s * kPair);
      }
      INFINI_NO_UNROLL
      for (int step = 0; step < kSteps; ++step) Step(tile, widened, panel, step);
    }
    tile.StoreTo(lanes, kRows * kGroup);
  }
};

template <typename T, int kGroup>
void MultiplyInGroups(const Product& product) {
  if constexpr (kRegisters == 16) {
    SeveralRows<T, kGroup, 6, 2>::Multiply(product);
  } else if (kGroup == 4 && product.x.rows <= 8) {
    SeveralRows<T, 4, 8, 2>::Multiply(product);
  } else if (product.x.rows * kGroup <= 3 * kLanes) {
    SeveralRows<T, kGroup, 8, 3>::Multiply(product);
  } else if (product.x.rows * kGroup <= 4 * kLanes) {
    SeveralRows<T, kGroup, 6, 4>::Multiply(product);
  } else {
    SeveralRows<T, 2, 5, 5>::Multiply(product);
  }
}

}  // namespace

void MultiplySeveralByDenseRows(const Product& product) {
  rt::VisitFloat(product.y.dtype, [&]<typename T>(T) {
    if constexpr (kLanes == 16) {
      if (product.x.rows <= kLanes) return MultiplyInGroups<T, 4>(product);
    }
    MultiplyInGroups<T, 2>(product);
  });
}

}  // namespace infini::cpu
