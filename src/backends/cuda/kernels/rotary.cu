#include "backends/cuda/kernels/row_access.h"
#include "backends/cuda/registration.h"
#include "ops/args/rotary_embedding.h"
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

template <typename Row>
__global__ void __launch_bounds__(kThreads) RotateHeads(const Rotation rotation) {
  constexpr int kCount = Row::kCount;
  const Index half = rotation.threads_per_head.value();
  for (Index item = ThreadIndex(); item < rotation.threads; item += ThreadCount()) {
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
    row.Store(first_unit, Rounded(row, [&](int i) { return values[i]; }));
    row.Store(second_unit, Rounded(row, [&](int i) { return values[kCount + i]; }));
  }
}

void RotaryEmbedding(const ops::RotaryEmbeddingArgs& args, rt::Launch& launch) {
  const Tensor& table = args.cos_sin_cache;
  if (table.numel() == 0) return;
  const Index width = Extent(table, 1);
  const Index pack_size = kPackBytes / static_cast<Index>(args.query.element_size());
  bool is_packed = width % (2 * pack_size) == 0 && HasRunsOf(pack_size, table);
  Rotation rotation;
  const auto add_side = [&](int side, Tensor heads) {
    if (heads.numel() == 0) return;
    if (Rank(heads) == Rank(args.positions) + 1) {
      heads = rt::SplitAxis(heads, -1, Extent(heads, -1) / args.head_size, args.head_size);
    }
    heads = rt::Narrow(heads, -1, args.rope_dim_offset, width);
    rotation.heads[side] = RowsOf(heads, launch);
    rotation.head_counts[side] = Extent(heads, -2);
    is_packed = is_packed && HasPackedRows(heads);
  };
  add_side(0, args.query);
  if (args.key) add_side(1, *args.key);
  const Index heads = rotation.head_counts[0] + rotation.head_counts[1];
  rotation.positions = ViewOf(args.positions, launch);
  rotation.table = table.data();
  rotation.table_dtype = table.dtype();
  rotation.last_position = Extent(table, 0) - 1;
  rotation.position_stride = table.stride(0);
  rotation.angle_stride = table.stride(1);
  rotation.threads_per_head = Divisor(width / 2 / (is_packed ? pack_size : 1));
  rotation.heads_per_token = Divisor(heads);
  rotation.threads = Count(args.positions) * heads * rotation.threads_per_head.value();
  rotation.pairs_halves = args.is_neox;
  rotation.sine_sign = args.inverse ? -1 : 1;
  VisitRow(args.query.dtype(), is_packed, [&](auto tag) {
    LaunchKernel(RotateHeads<typename decltype(tag)::Type>, BlocksFor(rotation.threads), launch,
                 rotation);
  });
}

void AddRotaryKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<RotaryEmbedding>());
}

const Registration kRegistration(AddRotaryKernels);

}  // namespace
}  // namespace infini::gpu
