// Products with quantised weights. The input is rounded to int8 in the weights' groups; each
// group's dot product is exact, and the groups are scaled and added in order in f32. So a row's
// result depends neither on the other rows nor on the threads.

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/quantized_dot.h"
#include "backends/cpu/kernels/transpose.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

struct InputGroup {
  std::int8_t values[kGroupSize];
  float scale;
  // See `GroupDots::kExcess`.
  std::int32_t start;
};

INFINI_INLINE void StoreLowBytes(std::int8_t* to, IntVec v) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // GCC would convert the lanes one by one.
  const auto halves = std::bit_cast<__m128i>(Truncate(std::bit_cast<BitVec>(v) & 0xffU));
  StoreAs(to, _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
#else
  using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
  StoreAs(to, __builtin_convertvector(v, Bytes));
#endif
}

// Rounds up to `kLanes` groups, which then share the work across lanes.
void RoundGroups(const float* from, Index count, int excess, InputGroup* to, Index stride) {
  Vec partial[kLanes];
  for (Index g = 0; g < kLanes; ++g) {
    partial[g] = Vec{};
    for (Index i = 0; i < kGroupSize && g < count; i += kLanes) {
      partial[g] = Max(Abs(Load(from + g * kGroupSize + i)), partial[g]);
    }
  }
  Transpose(partial);
  Vec largest = {};
  for (Vec& magnitudes : partial) largest = Max(std::exchange(magnitudes, Vec{}), largest);
  const Vec inverses = largest >= kLeastMagnitude ? 127 / largest : Vec{};
  for (Index g = 0; g < count; ++g) {
    for (Index i = 0; i < kGroupSize; i += kLanes) {
      const Vec rounded = Load(from + g * kGroupSize + i) * inverses[g] + kRounder;
      StoreLowBytes(to[g * stride].values + i, std::bit_cast<IntVec>(rounded));
      partial[g] += rounded - kRounder;
    }
  }
  // A sum is NaN if its group holds NaN or infinity, and then so is the scale.
  const Vec sums = SumEach(partial);
  const Vec scales = largest * (1.0F / 127) + sums * 0;
  // The bound is there to replace NaN, which has no integer.
  const IntVec starts = __builtin_convertvector(Max(sums, Splat(-1e4F)), IntVec) * -excess;
  for (Index g = 0; g < count; ++g) {
    to[g * stride].scale = scales[g];
    to[g * stride].start = starts[g];
  }
}

// Rounds the rows of one tile to `to [groups, height]`. Rows past the end are zeros.
void RoundTile(const Tensor& input, Index first_row, Index height, int excess, InputGroup* to) {
  const Index groups = GroupCount(input);
  const bool is_ready = input.dtype() == DataType::kFloat32 && input.stride(1) == 1 &&
                        Extent(input, 1) % kGroupSize == 0;
  alignas(kCacheLine) float part[kLanes * kGroupSize];
  for (Index row = first_row; row < first_row + height; ++row, ++to) {
    if (row >= Extent(input, 0)) {
      for (Index g = 0; g < groups; ++g) to[g * height] = {};
      continue;
    }
    for (Index g = 0; g < groups; g += kLanes) {
      const Index count = std::min(kLanes, groups - g);
      const float* from = part;
      if (is_ready) {
        from = static_cast<const float*>(input.data()) + row * input.stride(0) + g * kGroupSize;
      } else {
        WidenPart(input, row, g * kGroupSize, count * kGroupSize, part);
      }
      RoundGroups(from, count, excess, to + g * height, height);
    }
  }
}

// One call, as its threads see it.
struct Job : PackedProduct {
  Index groups;
  Index strips;
};

// `results [kStrips, kRows]` from `inputs [groups, kRows]`.
template <int kBits, int kRows, int kStrips, Cache kCache>
INFINI_INLINE void MultiplyTile(const InputGroup* inputs, const char* const* strips, Index groups,
                                Vec* results) {
  constexpr Index kAhead = 4096 / kStrips;
  using Dots = GroupDots<kBits>;
  constexpr Index kBytes = PackedGroup<kBits>::kBytes;
  Vec sums[kStrips * kRows];
  INFINI_UNROLL
  for (int i = 0; i < kStrips * kRows; ++i) sums[i] = Vec{};
  for (Index offset = 0; offset < groups * kBytes; offset += kBytes, inputs += kRows) {
    INFINI_UNROLL
    for (Index line = 0; line < kBytes; line += kCacheLine) {
      INFINI_UNROLL
      for (int s = 0; s < kStrips; ++s) Prefetch<kCache>(strips[s], offset + line + kAhead);
    }
    Dots dots[kStrips * kRows];
    INFINI_UNROLL
    for (int i = 0; i < kStrips * kRows; ++i) dots[i].Begin(inputs[i % kRows].start);
    INFINI_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      IntVec factors[kStrips];
      INFINI_UNROLL
      for (int s = 0; s < kStrips; ++s) factors[s] = Dots::Factors(strips[s] + offset, quad);
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const IntVec input = IntVec{} + LoadAs<std::int32_t>(&inputs[row].values[Index{4} * quad]);
        INFINI_UNROLL
        for (int s = 0; s < kStrips; ++s) dots[s * kRows + row].Add(factors[s], input);
      }
    }
    INFINI_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      const Vec scales = PackedGroup<kBits>::Scales(strips[s] + offset);
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const int i = s * kRows + row;
        sums[i] += ToFloats(dots[i].End(inputs[row].start)) * (scales * inputs[row].scale);
      }
    }
  }
  INFINI_UNROLL
  for (int i = 0; i < kStrips * kRows; ++i) results[i] = sums[i];
}

struct Span {
  Index begin;
  Index end;
};

// Reads the strips as `kStreams` long streams, since on some processors one gets far less from
// memory.
template <int kBits, int kRows, int kStreams, Cache kCache>
void MultiplyBlock(const Job& job, const InputGroup* inputs, Span tiles, Span strips) {
  const Index strip_bytes = job.groups * PackedGroup<kBits>::kBytes;
  const Index spacing = CeilDiv(strips.end - strips.begin, kStreams);
  for (Index first = strips.begin; first < strips.begin + spacing; ++first) {
    const char* streams[kStreams];
    for (int s = 0; s < kStreams; ++s) {
      streams[s] = job.weights + std::min(first + s * spacing, strips.end - 1) * strip_bytes;
    }
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      Vec sums[kStreams * kRows];
      MultiplyTile<kBits, kRows, kStreams, kCache>(inputs + tile * kRows * job.groups, streams,
                                                   job.groups, sums);
      for (Index s = 0; s < kStreams && first + s * spacing < strips.end; ++s) {
        job.Finish(sums + s * kRows, tile * kRows, kRows, (first + s * spacing) * kLanes);
      }
    }
  }
}

template <int kBits, int kRows, int kStreams, Cache kCache = Cache::kLevel1>
void Multiply(const Job& job) {
  // This much of the input stays in the level-2 cache while the weights pass.
  constexpr Index kBandBytes = Index{512} << 10;
  // In bytes of weights for one tile: what repays a thread, and what repays starting new streams.
  constexpr Index kLeastShare = Index{32} << 10;
  constexpr Index kLeastRun = Index{1} << 20;

  const Index tiles = CeilDiv(Extent(job.input, 0), kRows);
  const Index tile_size = kRows * job.groups;
  LocalMemory memory;
  auto* inputs = memory.Take<InputGroup>(tiles * tile_size);
  ParallelFor(tiles, tile_size * kGroupSize, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      RoundTile(job.input, tile * kRows, kRows, GroupDots<kBits>::kExcess,
                inputs + tile * tile_size);
    }
  });

  const Index bands =
      std::min(tiles, tiles * tile_size * Index{sizeof(InputGroup)} / kBandBytes + 1);
  // Threads take pairs of strips, so that a tile of two streams has none idle.
  const Index pairs = CeilDiv(job.strips, 2);
  const Index pair_cost = 2 * job.groups * PackedGroup<kBits>::kBytes * (tiles / bands) + 1;
  const Index least = std::clamp(bands * pairs / ThreadCount(), kLeastShare / pair_cost + 1,
                                 kLeastRun / pair_cost + 1);
  ParallelTapered(bands * pairs, least, [&](Index begin, Index end) {
    for (Index band = begin / pairs; band * pairs < end; ++band) {
      MultiplyBlock<kBits, kRows, kStreams, kCache>(
          job, inputs, {band * tiles / bands, (band + 1) * tiles / bands},
          {2 * std::max<Index>(begin - band * pairs, 0),
           std::min(2 * (end - band * pairs), job.strips)});
    }
  });
}

}  // namespace

void MultiplyByIntegers(const PackedProduct& product) {
  const Job job{product, GroupCount(product.input), CeilDiv(Extent(product.out, 1), kLanes)};
  const Index rows = Extent(product.input, 0);
  VisitBits(product.format, [&]<int kBits>() {
    if constexpr (kLanes == 16) {
      // Fetching far ahead into its level-1 cache costs Zen 4 up to a third of its bandwidth.
      if (rows == 1 && ProcessorIsZen4()) return Multiply<kBits, 1, 4, Cache::kLevel2>(job);
    }
    if (rows == 1 && PrefersTwoStreams()) return Multiply<kBits, 1, 2>(job);
    if (rows == 1) return Multiply<kBits, 1, kRegisters / 4>(job);
    if (rows <= kRegisters / 8) return Multiply<kBits, kRegisters / 8, 4>(job);
    if constexpr (kBits == 8 && kLanes == 8) {
      // AVX2 takes each weight's magnitude first, which more rows share this way. That gains less
      // than a short input would lose by padding.
      if (rows > 64 || RoundUp(rows, 4) % 8 == 0) return Multiply<kBits, 8, 1>(job);
    }
    Multiply<kBits, kRegisters / 4, 2>(job);
  });
}

}  // namespace infini::cpu
