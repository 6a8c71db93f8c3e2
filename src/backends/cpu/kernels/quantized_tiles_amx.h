// Tiles of the quantised product, on AMX. Each group has a scale, so its sums leave the tile at
// once, and vectors scale them while later groups are multiplied.
#pragma once

#include "backends/cpu/kernels/amx_tiles.h"
#include "backends/cpu/kernels/quantized_tiles.h"

namespace infini::cpu {

template <typename Kind>
struct AmxTiles {
  using Input = InputOf<Kind>;

  static constexpr int kRows = amx::kMostRows;
  static constexpr void (*kArrange)(Input*, Index) = nullptr;

  static void MultiplyBlock(const QuantizedJob& job, const Input* inputs, Span tiles, Span strips) {
    const amx::Scope<> scope(kRows, Kind::kColumns / 4);
    LocalMemory memory;
    auto* unpacked = memory.Take<Unpacked>(job.groups);
    // Each tile fetches a share of the next strip.
    const Index advance = CeilDiv(job.strip_bytes, (tiles.end - tiles.begin) * job.groups + 1);
    for (Index number = strips.begin; number < strips.end; ++number) {
      const char* strip = job.weights + number * job.strip_bytes;
      job.unpack(strip, job.groups, unpacked);
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        const Index ahead = job.strip_bytes + (tile - tiles.begin) * job.groups * advance;
        Vec sums[kRows];
        MultiplyTile(
            {inputs + tile * kRows * job.groups, unpacked, job.groups, strip, ahead, advance},
            sums);
        job.Finish(sums, tile * kRows, kRows, number * kLanes);
      }
    }
  }

 private:
  // The groups whose sums are under way: one for each tile of sums.
  static constexpr int kLead = 4;

  using Unpacked = UnpackedGroup<Kind>;

  struct Operands {
    // `[groups, kRows]`.
    const Input* inputs;
    const Unpacked* weights;
    Index groups;
    // What to fetch meanwhile: from this far past the strip, moving by that much a group.
    const char* strip;
    Index fetch_offset;
    Index fetch_advance;
  };

  template <int kTile>
  INFINI_INLINE static void Step(const Operands& tile, Index g, IntVec* dots, Vec* sums) {
    if (const Index done = g - kLead; done >= 0 && done < tile.groups) {
      const Unpacked& weights = tile.weights[done];
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row] = AddGroup<Kind>(sums[row], dots[row], weights.Scales(), weights.Offsets(),
                                   InEveryLane(tile.inputs[done * kRows + row]));
      }
    }
    if (g >= tile.groups) return;
    for (Index line = 0; line < tile.fetch_advance; line += kCacheLine) {
      Prefetch(tile.strip, tile.fetch_offset + g * tile.fetch_advance + line);
    }
    constexpr int kInputs = amx::kLeft + kTile % 2;
    constexpr int kWeights = amx::kRight + kTile % 2;
    amx::Zero<kTile>();
    amx::Load<kInputs>(tile.inputs + g * kRows, sizeof(Input));
    amx::Load<kWeights>(tile.weights[g].quads, sizeof(BitVec));
    amx::AddProducts<amx::Factors::kSigned, kTile, kInputs, kWeights>();
    amx::Store<kTile>(dots, sizeof(IntVec));
  }

  static void MultiplyTile(const Operands tile, Vec* results) {
    IntVec dots[kLead][kRows];
    Vec sums[kRows];
    INFINI_UNROLL
    for (Vec& sum : sums) sum = Vec{};
    for (Index g = 0; g < tile.groups + kLead; g += kLead) {
      Step<0>(tile, g, dots[0], sums);
      Step<1>(tile, g + 1, dots[1], sums);
      Step<2>(tile, g + 2, dots[2], sums);
      Step<3>(tile, g + 3, dots[3], sums);
    }
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) results[row] = sums[row];
  }
};

}  // namespace infini::cpu
