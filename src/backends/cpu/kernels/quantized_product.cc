// Products with integer codes. The input is rounded to int8 in the weights' groups; each group's
// dot product is exact, and the groups are scaled and added in order in f32. So a row's result
// depends neither on the other rows nor on the threads.

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/quantized_tiles.h"
#include "backends/cpu/kernels/quantized_tiles_amx.h"
#include "backends/cpu/kernels/quantized_tiles_arm.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// This much of the input stays in a cache while the weights pass. Vectors take it slowly enough for
// the last one.
constexpr Index kBandBytes = (amx::kIsPresent ? Index{512} : 4096) << 10;

template <typename Input>
struct Tiling {
  Index rows;
  void (*multiply)(const QuantizedJob&, const Input*, Span tiles, Span strips);
  // Null if rows stay as they were rounded.
  void (*arrange)(Input*, Index count);
};

template <typename Tiles>
constexpr Tiling<typename Tiles::Input> kTiling = {Tiles::kRows, Tiles::MultiplyBlock,
                                                   Tiles::kArrange};

template <typename Kind>
Tiling<InputOf<Kind>> TilingForMany([[maybe_unused]] Index rows) {
#if defined(INFINI_AMX)
  return kTiling<AmxTiles<Kind>>;
#elif defined(__ARM_FEATURE_MATMUL_INT8)
  return kTiling<UnpackedTiles<Kind, SquareStep<Kind, 4>>>;
#else
  if constexpr (Kind::kFactors == FactorRange::kSigned && kLanes == 8) {
    // AVX2 takes each weight's magnitude first, which more rows share this way. That gains less
    // than a short input would lose by padding.
    if (rows > 64 || RoundUp(rows, 4) % 8 == 0) {
      return kTiling<UnpackedTiles<Kind, DotStep<Kind, 8>>>;
    }
  }
  // With 32 registers, all the sums of six rows stay in them.
  return kTiling<UnpackedTiles<Kind, DotStep<Kind, kRegisters == 32 ? 6 : 4, 2>>>;
#endif
}

template <typename Group>
Tiling<InputOf<typename Group::Kind>> TilingFor(Index rows) {
  using Kind = typename Group::Kind;
  // Up to here, unpacking again for each tile costs less than storing what is unpacked.
  constexpr Index kFew = 8;
  if (rows == 1) return kTiling<DirectTiles<Group, DotStep<Kind, 1>>>;
  if (rows > kFew) return TilingForMany<Kind>(rows);
#ifdef __ARM_FEATURE_MATMUL_INT8
  return kTiling<DirectTiles<Group, SquareStep<Kind, 2>>>;
#else
  if constexpr (kLanes == 8) {
    if (rows == 2) return kTiling<DirectTiles<Group, DotStep<Kind, 2>>>;
  }
  return kTiling<DirectTiles<Group, DotStep<Kind, 4>>>;
#endif
}

template <typename Input>
void MultiplyInTiles(const QuantizedJob& job, const Tiling<Input>& tiling, int zero) {
  // In bytes of weights for one tile: what repays a thread, and what repays starting new streams.
  constexpr Index kLeastShare = Index{32} << 10;
  constexpr Index kLeastRun = Index{1} << 20;

  const Index tiles = CeilDiv(Extent(job.input, 0), tiling.rows);
  const Index tile_size = tiling.rows * job.groups;
  LocalMemory memory;
  auto* inputs = memory.Take<Input>(tiles * tile_size);
  ParallelFor(tiles, tile_size * kGroupSize, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      RoundTile(job.input, tile * tiling.rows, tiling.rows, zero, inputs + tile * tile_size);
      if (tiling.arrange != nullptr) tiling.arrange(inputs + tile * tile_size, tile_size);
    }
  });

  const Index strips = CeilDiv(Extent(job.out, 1), kLanes);
  const Index bands = std::min(tiles, tiles * tile_size * Index{sizeof(Input)} / kBandBytes + 1);
  // Threads take pairs of strips, so that a tile of two has none idle.
  const Index pairs = CeilDiv(strips, 2);
  const Index pair_cost = 2 * job.strip_bytes * (tiles / bands) + 1;
  const Index least = std::clamp(bands * pairs / ThreadCount(), kLeastShare / pair_cost + 1,
                                 kLeastRun / pair_cost + 1);
  ParallelTapered(bands * pairs, least, [&](Index begin, Index end) {
    for (Index band = begin / pairs; band * pairs < end; ++band) {
      tiling.multiply(job, inputs, {band * tiles / bands, (band + 1) * tiles / bands},
                      {2 * std::max<Index>(begin - band * pairs, 0),
                       std::min(2 * (end - band * pairs), strips)});
    }
  });
}

template <typename Input>
[[gnu::noinline]] void GatherTiles(std::span<const char* const> rounded, Index groups,
                                   const Tiling<Input>& tiling, Input* inputs) {
  const Index rows = std::ssize(rounded);
  const Index height = tiling.rows;
  for (Index row = 0; row < RoundUp(rows, height); ++row) {
    const auto* from = reinterpret_cast<const Input*>(rounded[std::min(row, rows - 1)]);
    Input* to = inputs + row / height * height * groups + row % height;
    for (Index g = 0; g < groups; ++g) to[g * height] = from[g];
  }
  if (tiling.arrange != nullptr) tiling.arrange(inputs, RoundUp(rows, height) * groups);
}

template <std::size_t kNumber>
struct Product {
  using Group = PackedGroup<kNumber>;
  using Input = InputOf<typename Group::Kind>;

  static constexpr Index kGroupsPer32 = kGroupSize / Group::Kind::kColumns;

  static QuantizedJob JobOf(const PackedProduct& product) {
    const Index groups = GroupCount(product.input);
    return {product, groups * kGroupsPer32, Group::StripBytes(groups),
            UnpackedGroup<typename Group::Kind>::template Unpack<Group>};
  }

  static void Run(const PackedProduct& product) {
    MultiplyInTiles(JobOf(product), TilingFor<Group>(Extent(product.out, 0)), Group::kZero);
  }

  static ProductSteps Steps(const Tensor& input) {
    return {.row_bytes = GroupCount(input) * kGroupsPer32 * Index{sizeof(Input)},
            .band_bytes = std::min(kBandBytes, Index{1} << 20),
            .round =
                [](const Tensor& rows, Index row, char* to) {
                  RoundTile(rows, row, 1, Group::kZero, reinterpret_cast<Input*>(to));
                },
            .padded_rows = [](Index rows) { return RoundUp(rows, TilingFor<Group>(rows).rows); },
            .gather =
                [](std::span<const char* const> rounded, Index groups, char* tiles) {
                  GatherTiles(rounded, groups * kGroupsPer32, TilingFor<Group>(std::ssize(rounded)),
                              reinterpret_cast<Input*>(tiles));
                },
            .multiply = Multiply};
  }

  static void Multiply(const PackedProduct& product, char* tiles, Span columns) {
    const Index rows = Extent(product.out, 0);
    const Tiling<Input> tiling = TilingFor<Group>(rows);
    tiling.multiply(JobOf(product), reinterpret_cast<Input*>(tiles),
                    {0, CeilDiv(rows, tiling.rows)},
                    {columns.begin / kLanes, CeilDiv(columns.end, kLanes)});
  }
};

struct Entries {
  void (*run)(const PackedProduct&);
  ProductSteps (*steps)(const Tensor&);
};

template <std::size_t kNumber>
constexpr Entries EntriesOf() {
  if constexpr (kWeightFormats[kNumber].format.HasIntegerCodes()) {
    return {Product<kNumber>::Run, Product<kNumber>::Steps};
  }
  return {};
}

constexpr auto kEntries = []<std::size_t... kNumber>(std::index_sequence<kNumber...>) {
  return std::array{EntriesOf<kNumber>()...};
}(std::make_index_sequence<kWeightFormats.size()>());

}  // namespace

void MultiplyByIntegers(const PackedProduct& product) { kEntries[product.format].run(product); }

ProductSteps StepsForIntegers(const Tensor& input, std::size_t format) {
  return kEntries[format].steps(input);
}

}  // namespace infini::cpu
