#include <algorithm>
#include <vector>

#include "backends/cuda/kernels/row_access.h"
#include "backends/cuda/registration.h"
#include "ops/args/rotary_embedding.h"
#include "ops/args/rotate_and_cache.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

// Queries and keys share a launch: a token's query heads come first, then its key heads.
struct Rotation {
  Rows heads[2];
  Index head_counts[2] = {};
  View positions;
  const void* table = nullptr;
  DataType table_dtype = DataType::kFloat32;
  Index last_position = 0;
  Index position_stride = 0;
  Index angle_stride = 0;
  // Each thread takes two units of a head, and one of cosines and of sines.
  Divisor threads_per_head;
  Divisor heads_per_token;
  Index threads = 0;
  bool pairs_halves = false;
  float sine_sign = 1;
};

// Where `rotate_and_cache` also writes. The threads after the rotating ones copy a unit each: of a
// value, or of the part of a key that is not rotated.
struct Caching {
  // The row of a cache, or a negative number.
  GPU_INLINE Index RowOf(Index token, Index head) const {
    const Index slot = token < tokens ? slots.Integer(token) : -1;
    return slot < 0 || slot >= slot_count ? -1 : slot * heads.value() + head;
  }

  View slots;
  Index tokens = 0;
  Index slot_count = 0;
  // The keys, then the values.
  Rows sources[2];
  Rows caches[2];
  Index units = 0;
  Divisor heads;
  Divisor threads_per_head;
  Index threads = 0;
};

template <typename Row>
GPU_INLINE void CopyToCache(const Caching& caching, Index item) {
  Index token = item;
  const Index own = caching.threads_per_head.Split(token);
  const Index source = token;
  const Index head = caching.heads.Split(token);
  const Index target = caching.RowOf(token, head);
  if (target < 0) return;
  const int side = own < caching.units ? 1 : 0;
  const Index unit = side == 1 ? own : 2 * caching.units - 1 - own;
  RowAt<Row>(caching.caches[side], target)
      .Store(unit, RowAt<Row>(caching.sources[side], source).Load(unit));
}

template <typename Row>
__global__ void __launch_bounds__(kThreads)
    RotateHeads(const Rotation rotation, const Caching caching) {
  constexpr int kCount = Row::kCount;
  const Index half = rotation.threads_per_head.value();
  const Index threads = rotation.threads + caching.threads;
  for (Index item = ThreadIndex(); item < threads; item += ThreadCount()) {
    if (item >= rotation.threads) {
      CopyToCache<Row>(caching, item - rotation.threads);
      continue;
    }
    Index token = item;
    const Index unit = rotation.threads_per_head.Split(token);
    Index head = rotation.heads_per_token.Split(token);
    const int side = head < rotation.head_counts[0] ? 0 : 1;
    head -= side * rotation.head_counts[0];
    const auto row = RowAt<Row>(rotation.heads[side], token * rotation.head_counts[side] + head);
    const Index first_unit = rotation.pairs_halves ? unit : 2 * unit;
    const Index second_unit = first_unit + (rotation.pairs_halves ? half : 1);
    const auto first = row.Load(first_unit);
    const auto second = row.Load(second_unit);

    const Index position =
        Clamp<Index>(rotation.positions.Integer(token), 0, rotation.last_position);
    const auto load_angles = [&](Index at, float (&values)[kCount]) {
      LoadFloats(rotation.table, rotation.table_dtype,
                 position * rotation.position_stride + at * kCount * rotation.angle_stride, values);
    };
    float cosines[kCount];
    float sines[kCount];
    load_angles(unit, cosines);
    load_angles(half + unit, sines);

    float values[2 * kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = ToFloat(first[i]);
      values[kCount + i] = ToFloat(second[i]);
    }
    const auto rotate = [&](int pair, float& x, float& y) {
      const float sine = sines[pair] * rotation.sine_sign;
      const float turned = x * cosines[pair] - y * sine;
      y = y * cosines[pair] + x * sine;
      x = turned;
    };
    if (rotation.pairs_halves) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) rotate(i, values[i], values[kCount + i]);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) rotate(i, values[2 * i], values[2 * i + 1]);
    }
    const auto store = [&](const Row& to) {
      to.Store(first_unit, Rounded(to, [&](int i) { return values[i]; }));
      to.Store(second_unit, Rounded(to, [&](int i) { return values[kCount + i]; }));
    };
    store(row);
    const Index target = side == 1 ? caching.RowOf(token, head) : -1;
    if (target >= 0) store(RowAt<Row>(caching.caches[0], target));
  }
}

// The parts of the heads that are rotated, as `[..., heads, R]`, and their angles.
struct Rotated {
  std::vector<Tensor> sides;
  Tensor positions;
  Tensor table;
  bool is_neox;

  bool IsPacked() const {
    const Index pack_size = kPackBytes / static_cast<Index>(sides[0].element_size());
    return Extent(table, 1) % (2 * pack_size) == 0 && HasRunsOf(pack_size, table) &&
           std::all_of(sides.begin(), sides.end(), HasPackedRows);
  }
};

Index UnitSize(const Tensor& heads, bool is_packed) {
  return is_packed ? kPackBytes / static_cast<Index>(heads.element_size()) : 1;
}

Rotation RotationOf(const Rotated& rotated, bool is_packed, rt::Launch& launch) {
  const Tensor& table = rotated.table;
  Rotation rotation;
  if (table.numel() == 0) return rotation;
  for (std::size_t side = 0; side < rotated.sides.size(); ++side) {
    rotation.heads[side] = RowsOf(rotated.sides[side], launch);
    rotation.head_counts[side] = Extent(rotated.sides[side], -2);
  }
  const Index heads = rotation.head_counts[0] + rotation.head_counts[1];
  rotation.positions = ViewOf(rotated.positions, launch);
  rotation.table = table.data();
  rotation.table_dtype = table.dtype();
  rotation.last_position = Extent(table, 0) - 1;
  rotation.position_stride = table.stride(0);
  rotation.angle_stride = table.stride(1);
  rotation.threads_per_head = Divisor(Extent(table, 1) / 2 / UnitSize(rotated.sides[0], is_packed));
  rotation.heads_per_token = Divisor(heads);
  rotation.threads = Count(rotated.positions) * heads * rotation.threads_per_head.value();
  rotation.pairs_halves = rotated.is_neox;
  return rotation;
}

void Run(const Rotation& rotation, const Caching& caching, DataType dtype, bool is_packed,
         rt::Launch& launch) {
  VisitRow(dtype, is_packed, [&](auto tag) {
    LaunchKernel(RotateHeads<typename decltype(tag)::Type>,
                 BlocksFor(rotation.threads + caching.threads), launch, rotation, caching);
  });
}

void RotaryEmbedding(const ops::RotaryEmbeddingArgs& args, rt::Launch& launch) {
  Rotated rotated{{}, args.positions, args.cos_sin_cache, args.is_neox};
  const auto add_side = [&](Tensor heads) {
    if (Rank(heads) == Rank(args.positions) + 1) {
      heads = rt::SplitAxis(heads, -1, Extent(heads, -1) / args.head_size, args.head_size);
    }
    rotated.sides.push_back(rt::Narrow(heads, -1, args.rope_dim_offset, Extent(rotated.table, 1)));
  };
  add_side(args.query);
  if (args.key) add_side(*args.key);
  const bool is_packed = rotated.IsPacked();
  Rotation rotation = RotationOf(rotated, is_packed, launch);
  rotation.sine_sign = args.inverse ? -1 : 1;
  Run(rotation, {}, args.query.dtype(), is_packed, launch);
}

void RotateAndCache(const ops::RotateAndCacheArgs& args, rt::Launch& launch) {
  const Index width = args.cos_sin_cache.numel() == 0 ? 0 : Extent(args.cos_sin_cache, 1);
  const Rotated rotated{{rt::Narrow(args.query, -1, 0, width), rt::Narrow(args.key, -1, 0, width)},
                        args.positions,
                        args.cos_sin_cache,
                        args.is_neox};
  const bool is_packed = rotated.IsPacked() && HasPackedRows(args.key) &&
                         HasPackedRows(args.value) && HasPackedRows(args.key_cache) &&
                         HasPackedRows(args.value_cache);
  const Index unit_size = UnitSize(args.key, is_packed);
  const Index units = Extent(args.key, 2) / unit_size;
  const Index copies = 2 * units - width / unit_size;
  const Caching caching{ViewOf(args.slot_mapping, launch),
                        Count(args.slot_mapping),
                        Extent(args.key_cache, 0) * Extent(args.key_cache, 1),
                        {RowsOf(args.key, launch), RowsOf(args.value, launch)},
                        {RowsOf(args.key_cache, launch), RowsOf(args.value_cache, launch)},
                        units,
                        Divisor(Extent(args.key, 1)),
                        Divisor(copies),
                        Count(args.slot_mapping) * Extent(args.key, 1) * copies};
  Run(RotationOf(rotated, is_packed, launch), caching, args.key.dtype(), is_packed, launch);
}

void AddRotaryKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<RotaryEmbedding>());
  backend.kernels.push_back(ops::MakeKernel<RotateAndCache>());
}

const Registration kRegistration(AddRotaryKernels);

}  // namespace
}  // namespace infini::gpu
