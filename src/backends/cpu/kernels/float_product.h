// Products with packed floats. Each output is one chain of multiply-adds over the depth, in order.
// Shapes and threads choose the tiles, but not that chain, so they change no bit of a result.
#pragma once

#include <algorithm>

#include "backends/cpu/kernels/amx_tiles.h"
#include "backends/cpu/kernels/float_tiles.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {

// The input is bf16 where pairs are multiplied as they are, and otherwise f32.
template <typename Input>
INFINI_INLINE void StoreInput(Input* to, Vec v) {
  Store(to, std::is_same_v<Input, BFloat16> ? WithinBFloat16(v) : v);
}

// Lays out the rows of one tile as `to [groups, height, kGroupSize]`, with zeros past their end.
template <typename Input>
void PackTile(const Tensor& input, Index first_row, const FloatTiling<Input>& tiling, Input* tile) {
  const Index height = tiling.height;
  const Index turns = tiling.interleaved_rows;
  constexpr Index kPart = 16 * kGroupSize;
  const Index depth = RoundUp(Extent(input, 1), kGroupSize);
  const bool is_ready =
      input.dtype() == DataType::kFloat32 && input.stride(1) == 1 && Extent(input, 1) == depth;
  alignas(kCacheLine) float part[kPart];
  for (Index row = first_row; row < first_row + height; ++row) {
    const Index turn = row % turns;
    Input* to = tile + (row - first_row - turn) * kGroupSize + turn * kLanes;
    for (Index first = 0; first < depth; first += kPart) {
      const Index count = std::min(kPart, depth - first);
      const float* from = part;
      if (row >= Extent(input, 0)) {
        std::fill_n(part, count, 0.0F);
      } else if (is_ready) {
        from = static_cast<const float*>(input.data()) + row * input.stride(0) + first;
      } else {
        WidenPart(input, row, first, count, part);
      }
      for (Index k = 0; k < count; k += kGroupSize) {
        INFINI_UNROLL
        for (Index i = 0; i < kGroupSize; i += kLanes) {
          StoreInput(to + (first + k) * height + i * turns, Load(from + k + i));
        }
      }
    }
  }
}

template <typename Strips, typename Input>
class FloatProduct {
 public:
  FloatProduct(const PackedProduct& product, const FloatTiling<Input>& tiling)
      : product_(product),
        tiling_(tiling),
        groups_(GroupCount(product.input)),
        strips_(CeilDiv(Extent(product.out, 1), kStripRows)),
        tiles_(CeilDiv(Extent(product.out, 0), tiling_.height)),
        tile_size_(groups_ * tiling_.height * kGroupSize) {}

  void Run() const {
    // In bytes of weights for one tile: what repays a thread, and what repays starting new streams.
    constexpr Index kLeastShare = Index{32} << 10;
    constexpr Index kLeastRun = Index{1} << 20;

    LocalMemory memory;
    auto* inputs = memory.Take<Input>(tiles_ * tile_size_);
    ParallelFor(tiles_, tile_size_, [&](Index begin, Index end) {
      for (Index tile = begin; tile < end; ++tile) {
        PackTile(product_.input, tile * tiling_.height, tiling_, inputs + tile * tile_size_);
      }
    });
    const Index fitting = CeilDiv(tiles_ * tile_size_ * Index{sizeof(Input)}, tiling_.band_bytes);
    const Index bands = std::min(tiles_, std::max(fitting, CeilDiv(ThreadCount(), strips_)));
    // Threads take a strip for each stream at a time, so that none is idle.
    const Index sets = CeilDiv(strips_, tiling_.streams);
    const Index cost = tiling_.streams * Strips::Bytes(groups_) * (tiles_ / bands) + 1;
    const Index least = std::clamp(CeilDiv(bands * sets, ThreadCount()), kLeastShare / cost + 1,
                                   kLeastRun / cost + 1);
    ParallelTapered(bands * sets, least, [&](Index begin, Index end) {
      for (Index band = begin / sets; band * sets < end; ++band) {
        MultiplyBlock(inputs, band * tiles_ / bands, (band + 1) * tiles_ / bands,
                      tiling_.streams * std::max<Index>(begin - band * sets, 0),
                      std::min(tiling_.streams * (end - band * sets), strips_));
      }
    });
  }

  // On this thread, from tiles that are laid out already.
  void RunColumns(const Input* inputs, Span columns) const {
    MultiplyBlock(inputs, 0, tiles_, columns.begin / kStripRows, CeilDiv(columns.end, kStripRows));
  }

 private:
  void MultiplyBlock(const Input* inputs, Index first_tile, Index end_tile, Index first_strip,
                     Index end_strip) const {
    constexpr Index kFetchDistance = 4096;
    const Index height = tiling_.height;
    const Index streams = tiling_.streams;
    if (tiling_.enter != nullptr) tiling_.enter(height);
    const Index bytes = Strips::Bytes(groups_);
    const Index tiles = end_tile - first_tile;
    const Strips reader(groups_, streams, tiles);
    const Index spacing = CeilDiv(end_strip - first_strip, streams);
    for (Index first = first_strip; first < first_strip + spacing; ++first) {
      const char* strips[kMostStreams];
      for (Index s = 0; s < streams; ++s) {
        strips[s] = product_.weights + std::min(first + s * spacing, end_strip - 1) * bytes;
      }
      reader.Open(strips);
      for (Index tile = first_tile; tile < end_tile; ++tile) {
        // Several tiles each fetch a share of the next strip, so that memory is never idle.
        const Index ahead = tiles == 1 ? kFetchDistance / CeilDiv(streams, 2)
                                       : bytes + (tile - first_tile) * bytes / tiles;
        Vec sums[kMostTileSums];
        reader.Multiply(tiling_,
                        {inputs + tile * tile_size_, strips, groups_, height, ahead,
                         CeilDiv(kStepBytes<typename Strips::Weight>, tiles)},
                        sums);
        for (Index v = 0; v < 2 * streams && first + v / 2 * spacing < end_strip; ++v) {
          const Index column = (first + v / 2 * spacing) * kStripRows + v % 2 * kLanes;
          product_.Finish(sums + v * height, tile * height, height, column);
        }
      }
    }
    if (tiling_.leave != nullptr) tiling_.leave();
  }

  const PackedProduct& product_;
  FloatTiling<Input> tiling_;
  Index groups_;
  Index strips_;
  Index tiles_;
  Index tile_size_;
};

// Calls `body<Input, kChoose>()`, where `kChoose(rows)` gives the tiling.
template <typename Weight, typename Body>
void VisitFloatInput(const Tensor& input, [[maybe_unused]] bool may_round, const Body& body) {
  if constexpr (std::is_same_v<Weight, BFloat16> && (kHasPairProducts || amx::kIsPresent)) {
    if (may_round || input.dtype() == DataType::kBFloat16) {
      return body.template operator()<BFloat16, PairTiling<Weight>>();
    }
  }
  body.template operator()<float, VectorTiling<Weight, float>>();
}

// `Strips` reads a format's strips for the tiles.
template <typename Strips>
void MultiplyByStrips(const PackedProduct& product, bool may_round) {
  const auto run = [&]<typename Input, auto kChoose>() {
    FloatProduct<Strips, Input>(product, kChoose(Extent(product.out, 0))).Run();
  };
  VisitFloatInput<typename Strips::Weight>(product.input, may_round, run);
}

template <typename Strips, typename Input, FloatTiling<Input> (*kChoose)(Index)>
struct FloatSteps {
  static ProductSteps For(const Tensor& input) {
    return {.row_bytes = GroupCount(input) * kGroupSize * Index{sizeof(Input)},
            .band_bytes = Index{1} << 20,
            .round = Round,
            .padded_rows = PaddedRows,
            .gather = Gather,
            .multiply = Multiply};
  }

  static void Round(const Tensor& input, Index row, char* to) {
    PackTile<Input>(input, row, {nullptr, 1, 1}, reinterpret_cast<Input*>(to));
  }

  static Index PaddedRows(Index rows) { return RoundUp(rows, kChoose(rows).height); }

  static void Gather(std::span<const char* const> rounded, Index groups, char* tiles) {
    const Index rows = std::ssize(rounded);
    const FloatTiling<Input> tiling = kChoose(rows);
    const Index height = tiling.height;
    const Index turns = tiling.interleaved_rows;
    const Index depth = groups * kGroupSize;
    for (Index row = 0; row < RoundUp(rows, height); ++row) {
      const auto* from = reinterpret_cast<const Input*>(rounded[std::min(row, rows - 1)]);
      const Index turn = row % turns;
      Input* to = reinterpret_cast<Input*>(tiles) + row / height * height * depth +
                  (row % height - turn) * kGroupSize + turn * kLanes;
      for (Index k = 0; k < depth; k += kGroupSize) {
        INFINI_UNROLL
        for (Index i = 0; i < kGroupSize; i += kLanes) {
          std::memcpy(to + k * height + i * turns, from + k + i, kLanes * sizeof(Input));
        }
      }
    }
  }

  static void Multiply(const PackedProduct& product, char* tiles, Span columns) {
    FloatProduct<Strips, Input>(product, kChoose(Extent(product.out, 0)))
        .RunColumns(reinterpret_cast<Input*>(tiles), columns);
  }
};

}  // namespace infini::cpu
