// Tiles of the quantised product. A step adds one group to a tile's sums.
#pragma once

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/quantized_dot.h"
#include "backends/cpu/kernels/quantized_inputs.h"

namespace infini::cpu {

// One call, as its threads see it.
struct QuantizedJob : PackedProduct {
  Index groups;
  Index strip_bytes;
  void (*unpack)(const char* strip, Index groups, void* to);
};

// How every kernel adds a group, so that all give the same bits. `of_input(member)` puts that
// member of each lane's input in the lane.
template <typename Kind, typename OfInput>
INFINI_INLINE Vec AddGroup(Vec sums, IntVec dots, Vec scales, Vec offsets, OfInput of_input) {
  sums = Fma(ToFloats(dots), scales * of_input(&InputOf<Kind>::scale), sums);
  if constexpr (Kind::kHasOffsets) sums = Fma(offsets, of_input(&InputOf<Kind>::sum), sums);
  return sums;
}

template <typename Input>
INFINI_INLINE auto InEveryLane(const Input& input) {
  return [&input](auto member) __attribute__((always_inline)) { return Splat(input.*member); };
}

// By dot products of vectors.
template <typename Kind, int kHeight, int kWidth = 1>
struct DotStep {
  using Input = InputOf<Kind>;

  static constexpr int kRows = kHeight;
  static constexpr int kStrips = kWidth;
  static constexpr void (*kArrange)(Input*, Index) = nullptr;

  // `sums` is `[kStrips, kRows]`, and `group_of(s)` gives that strip's group.
  template <typename GroupOf>
  INFINI_INLINE static void Add(const Input* inputs, const GroupOf& group_of, Vec* sums) {
    GroupDots<Kind::kFactors> dots[kStrips * kRows];
    INFINI_UNROLL
    for (int i = 0; i < kStrips * kRows; ++i) dots[i].Begin(inputs[i % kRows].start);
    INFINI_UNROLL
    for (int quad = 0; quad < Kind::kColumns / 4; ++quad) {
      IntVec factors[kStrips];
      INFINI_UNROLL
      for (int s = 0; s < kStrips; ++s) factors[s] = group_of(s).Factors(quad);
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const IntVec input = IntVec{} + LoadAs<std::int32_t>(&inputs[row].values[Index{4} * quad]);
        INFINI_UNROLL
        for (int s = 0; s < kStrips; ++s)
          dots[s * kRows + row].Add(factors[s], input, quad, Kind::kColumns / 4);
      }
    }
    INFINI_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      const Vec scales = group_of(s).Scales();
      const Vec offsets = group_of(s).Offsets();
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const int i = s * kRows + row;
        sums[i] = AddGroup<Kind>(sums[i], dots[i].End(), scales, offsets, InEveryLane(inputs[row]));
      }
    }
  }

  static void ToRows(Vec* /*sums*/) {}
};

// For few rows: weights are unpacked where they are used. Strips are read as several long streams,
// since on some processors one gets far less from memory.
template <typename Group, typename Step>
struct DirectTiles : Step {
  using Step::kRows;
  using typename Step::Input;

  static void MultiplyBlock(const QuantizedJob& job, const Input* inputs, Span tiles, Span strips) {
    constexpr Index kMostStreams = 8;
    const bool is_zen4 = kLanes == 16 && ProcessorIsZen4();
    const Index count = tiles.end - tiles.begin;
    const Index wanted = PrefersFewStreams() ? 1 : kRows > 1 || is_zen4 ? 4 : kRegisters / 4;
    const Index distance = wanted == 1 ? 6144 : 4096 / wanted;
    const Index spacing = CeilDiv(strips.end - strips.begin, count > 1 ? 1 : wanted);
    for (Index first = strips.begin; first < strips.begin + spacing; ++first) {
      const Index streams = CeilDiv(strips.end - first, spacing);
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        // Several tiles each fetch a share of the next strip, so that memory is never idle.
        // Fetching far ahead into its level-1 cache costs Zen 4 up to a third of its bandwidth.
        const Fetching fetching = {
            .offset = count > 1 ? job.strip_bytes + (tile - tiles.begin) * job.strip_bytes / count
                                : distance,
            .advance = CeilDiv(Group::kBytes, count),
            .is_near = count == 1 && !is_zen4};
        Vec sums[kMostStreams][kRows];
        MultiplyTile(inputs + tile * kRows * job.groups, job.groups,
                     {job.weights + first * job.strip_bytes, streams, spacing * job.strip_bytes},
                     fetching, sums);
        for (Index s = 0; s < streams; ++s) {
          Step::ToRows(sums[s]);
          job.Finish(sums[s], tile * kRows, kRows, (first + s * spacing) * kLanes);
        }
      }
    }
  }

 private:
  struct Streams {
    const char* first;
    Index count;
    Index distance;
  };

  struct Fetching {
    // From this far past a strip, moving by that much a group.
    Index offset;
    Index advance;
    bool is_near;
  };

  [[gnu::noinline]] static void MultiplyTile(const Input* inputs, Index groups, Streams streams,
                                             Fetching fetching, Vec (*results)[kRows]) {
    constexpr Index kTurn = 128 / Group::Kind::kColumns;
    for (Index s = 0; s < streams.count; ++s) std::fill_n(results[s], kRows, Vec{});
    for (Index first = 0; first < groups; first += kTurn) {
      const Index end = std::min(first + kTurn, groups);
      for (Index s = 0; s < streams.count; ++s) {
        const char* strip = streams.first + s * streams.distance;
        Vec sums[kRows];
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) sums[row] = results[s][row];
        INFINI_NO_UNROLL
        for (Index g = first; g < end; ++g) {
          const Index ahead = fetching.offset + g * fetching.advance;
          if (fetching.is_near) {
            INFINI_UNROLL
            for (Index line = 0; line < Group::kBytes; line += kCacheLine) {
              Prefetch<Cache::kLevel1>(strip, ahead + line);
            }
          } else {
            for (Index line = 0; line < fetching.advance; line += kCacheLine) {
              Prefetch(strip, ahead + line);
            }
          }
          const Group group(strip, g);
          Step::Add(inputs + g * kRows, [&](int) -> const Group& { return group; }, sums);
        }
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) results[s][row] = sums[row];
      }
    }
  }
};

// For many rows: strips are unpacked once for all tiles.
template <typename Kind, typename Step>
struct UnpackedTiles : Step {
  using Step::kRows;
  using Step::kStrips;
  using typename Step::Input;

  static void MultiplyBlock(const QuantizedJob& job, const Input* inputs, Span tiles, Span strips) {
    LocalMemory memory;
    auto* unpacked = memory.Take<Group>(kStrips * job.groups);
    // Each tile fetches a share of the next strips, so that memory is never idle.
    const Index advance =
        CeilDiv(kStrips * job.strip_bytes, (tiles.end - tiles.begin) * job.groups + 1);
    for (Index first = strips.begin; first < strips.end; first += kStrips) {
      for (Index s = 0; s < kStrips; ++s) {
        const Index strip = std::min(first + s, strips.end - 1);
        job.unpack(job.weights + strip * job.strip_bytes, job.groups, unpacked + s * job.groups);
      }
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        const Index ahead =
            (first + kStrips) * job.strip_bytes + (tile - tiles.begin) * job.groups * advance;
        Vec sums[kStrips * kRows];
        MultiplyTile(inputs + tile * kRows * job.groups, unpacked, job, ahead, advance, sums);
        Step::ToRows(sums);
        for (Index s = 0; s < kStrips && first + s < strips.end; ++s) {
          job.Finish(sums + s * kRows, tile * kRows, kRows, (first + s) * kLanes);
        }
      }
    }
  }

 private:
  using Group = UnpackedGroup<Kind>;

  INFINI_INLINE static void MultiplyTile(const Input* inputs, const Group* weights,
                                         const QuantizedJob& job, Index ahead, Index advance,
                                         Vec* results) {
    const Index groups = job.groups;
    const char* packed = job.weights;
    Vec sums[kStrips * kRows];
    INFINI_UNROLL
    for (int i = 0; i < kStrips * kRows; ++i) sums[i] = Vec{};
    for (Index g = 0; g < groups; ++g, inputs += kRows, ++weights, ahead += advance) {
      for (Index line = 0; line < advance; line += kCacheLine) Prefetch(packed, ahead + line);
      INFINI_UNROLL
      for (Index line = 0; line < kRows * Index{sizeof(Input)}; line += kCacheLine) {
        Prefetch<Cache::kLevel1>(inputs, 8 * sizeof(Input) * kRows + line);
      }
      Step::Add(inputs, [&](int s) -> const Group& { return weights[s * groups]; }, sums);
    }
    INFINI_UNROLL
    for (int i = 0; i < kStrips * kRows; ++i) results[i] = sums[i];
  }
};

}  // namespace infini::cpu
