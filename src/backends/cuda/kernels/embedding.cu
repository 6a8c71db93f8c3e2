#include "backends/cuda/kernels/bits.h"
#include "backends/cuda/kernels/held_row.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/embedding.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

struct Lookup {
  // An id out of range counts as the nearest one in range.
  GPU_INLINE Index IdAt(Index position) const {
    return Clamp<Index>(ids.Integer(position), 0, last_id);
  }

  View ids;
  Index count;
  Rows weight;
  Index last_id;
  Index width;
};

// Each thread moves `run` elements. A table with no rows gives zeros.
__global__ void __launch_bounds__(kThreads)
    GatherRows(const Lookup lookup, const Rows out, int size, int run, const Divisor runs_per_row) {
  for (Index i = ThreadIndex(); i < lookup.count * runs_per_row.value(); i += ThreadCount()) {
    Index row = i;
    const Index bytes = runs_per_row.Split(row) * run * size;
    Unit unit{};
    if (lookup.last_id >= 0) {
      const char* from = AddressOf(lookup.weight.starts, lookup.IdAt(row), size);
      unit = LoadUnit(from + bytes * lookup.weight.stride, run * size);
    }
    StoreUnit(AddressOf(out.starts, row, size) + bytes * out.stride, run * size, unit);
  }
}

// Of the positions that name a row, whichever writes last will rescale it, so that happens once.
// Only the entries written here are read, so `owners` needs no clearing.
__global__ void __launch_bounds__(kThreads) ChooseOwners(const Lookup lookup, Index* owners) {
  for (Index i = ThreadIndex(); i < lookup.count; i += ThreadCount()) owners[lookup.IdAt(i)] = i;
}

// Terms are relative to the entry that dominates the norm, so that their powers fit f32.
GPU_INLINE float NormOf(const HeldRow<StridedRow>& row, float p) {
  const float sign = p < 0 ? -1 : 1;
  float peak = -kInfinity;
  row.ForEachValue([&](Index, float value) { peak = fmaxf(peak, sign * fabsf(value)); });
  peak = sign * BlockReduce(peak, Largest{});
  const bool is_peak = p != 0 && (fabsf(p) == kInfinity || peak == 0 || peak == kInfinity);
  float total = 0;
  row.ForEachValue([&](Index, float value) {
    const float size = fabsf(value);
    if (!(size >= 0)) {
      total = size;
    } else if (!is_peak) {
      total += p == 0 ? (size != 0 ? 1 : 0) : powf(size / peak, p);
    }
  });
  total = BlockReduce(total, Sum{});
  // Where the peak is the norm, `total` is 0, or NaN if an entry is.
  if (is_peak) return peak + total;
  return p == 0 ? total : peak * powf(total, 1 / p);
}

// Left to aim at more than one block a multiprocessor, nvcc spills a register.
__global__ void __launch_bounds__(kMaxRowThreads, 1)
    LimitNorms(const Lookup lookup, const Index* owners, float p, float max_norm) {
  ForEachRow(lookup.count, [&](Index position, bool is_real) {
    const Index id = lookup.IdAt(position);
    const auto row = RowAt<StridedRow>(lookup.weight, id);
    const HeldRow<StridedRow> held(row, is_real && owners[id] == position ? lookup.width : 0);
    const float norm = NormOf(held, p);
    if (!(norm > max_norm)) return;
    // The small term is PyTorch's.
    const float scale = max_norm / (norm + 1e-7F);
    held.ForEachValue([&](Index column, float value) { row.Store(column, {{value * scale}}); });
  });
}

void Embedding(const ops::EmbeddingArgs& args, rt::Launch& launch) {
  const Tensor& weight = args.weight;
  const Lookup lookup{ViewOf(args.input, launch), Count(args.input), RowsOf(weight, launch),
                      Extent(weight, 0) - 1, Extent(weight, 1)};
  if (args.out.numel() == 0) return;
  if (args.max_norm && weight.numel() > 0) {
    auto* owners = launch.Scratch<Index>(weight.size(0));
    LaunchKernel(ChooseOwners, BlocksFor(lookup.count), launch, lookup, owners);
    LaunchKernel(LimitNorms, RowGrid(lookup.count, lookup.width), launch, lookup, owners,
                 args.norm_type, *args.max_norm);
  }
  const Output out(args.out, launch);
  const int run =
      HasPackedRows(weight) && HasPackedRows(args.out) ? kPackBytes / SizeOf(weight) : 1;
  LaunchKernel(GatherRows, BlocksFor(Count(args.out) / run), launch, lookup,
               RowsOf(out.tensor(), launch), SizeOf(weight), run, Divisor(lookup.width / run));
  out.Commit();
}

void AddEmbeddingKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<Embedding>());
}

const Registration kRegistration(AddEmbeddingKernels);

}  // namespace
}  // namespace infini::gpu
