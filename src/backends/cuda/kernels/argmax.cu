// A thread searches a short row, and blocks share a long one.

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/bits.h"
#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/ranking.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/view.h"
#include "backends/cuda/registration.h"
#include "ops/args/argmax.h"
#include "ops/kernel.h"
#include "runtime/views.h"

namespace infini::gpu {
namespace {

// Elements for each thread, and a whole number of packs.
constexpr Index kShare = 16;

struct Candidate {
  Key key = 0;
  Index position = INT64_MAX;
};

struct Better {
  GPU_INLINE Candidate operator()(Candidate a, Candidate b) const {
    return b.key > a.key || (b.key == a.key && b.position < a.position) ? b : a;
  }
};

struct Search {
  Rows input;
  DataType dtype;
  int element_size;
  bool is_packed;
  Index rows;
  Index length;
  Index slices;
  Index slice_length;
  Candidate* partial;
  View out;
};

GPU_INLINE std::uint32_t FloatKey(float value) { return value == value ? OrderedBits(value) : ~0U; }

GPU_INLINE Key KeyAt(const Search& p, Index row, Index i) {
  if (IsFloat(p.dtype)) return FloatKey(p.input.Float(row, i));
  constexpr Key kSign = Key{1} << 63;
  const int size = p.element_size;
  const Key bits = LoadBits(AddressOf(p.input.starts, row, size) + i * p.input.stride * size, size);
  if (IsSignedInteger(p.dtype)) return static_cast<Key>(ExtendSign(bits, size)) ^ kSign;
  if (p.dtype != DataType::kFloat64) return bits;
  const Key magnitude = bits & ~kSign;
  if (magnitude > Key{0x7ff} << 52) return ~Key{0};
  return bits == magnitude ? kSign + magnitude : kSign - magnitude;
}

GPU_INLINE Candidate SearchElements(const Search& p, Index row, Index begin, Index end, Index step,
                                    Candidate best) {
#pragma unroll 1
  for (Index i = begin; i < end; i += step) best = Better{}(best, {KeyAt(p, row, i), i});
  return best;
}

// Searches the whole packs, and moves `begin` past them.
template <typename T>
GPU_INLINE Candidate SearchPacks(const T* row, Index& begin, Index end) {
  constexpr int kPack = kPackSize<T>;
  const Index packs = (end - begin) / kPack;
  Candidate best;
#pragma unroll 2
  for (Index pack = threadIdx.x; pack < packs; pack += blockDim.x) {
    const Index first = begin + pack * kPack;
    const auto values = LoadPack<kPack>(row + first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (const Key key = FloatKey(ToFloat(values[i])); key > best.key) best = {key, first + i};
    }
  }
  begin += packs * kPack;
  return best;
}

__global__ void __launch_bounds__(kThreads) ArgmaxByThreads(Search p) {
  for (Index row = ThreadIndex(); row < p.rows; row += ThreadCount()) {
    p.out.At<Index>(row) = SearchElements(p, row, 0, p.length, 1, {}).position;
  }
}

__global__ void __launch_bounds__(kThreads) ArgmaxByBlocks(Search p) {
  for (Index task = blockIdx.x; task < p.rows * p.slices; task += gridDim.x) {
    const Index row = task / p.slices;
    Index begin = (task - row * p.slices) * p.slice_length;
    const Index end = Min(begin + p.slice_length, p.length);
    Candidate best;
    if (p.is_packed && p.dtype == DataType::kFloat32) {
      best = SearchPacks(p.input.Row<float>(row), begin, end);
    } else if (p.is_packed && p.dtype == DataType::kFloat16) {
      best = SearchPacks(p.input.Row<Half>(row), begin, end);
    } else if (p.is_packed && p.dtype == DataType::kBFloat16) {
      best = SearchPacks(p.input.Row<BFloat16>(row), begin, end);
    }
    best =
        BlockReduce(SearchElements(p, row, begin + threadIdx.x, end, blockDim.x, best), Better{});
    if (threadIdx.x != 0) continue;
    if (p.slices == 1) {
      p.out.At<Index>(row) = best.position;
    } else {
      p.partial[task] = best;
    }
  }
}

__global__ void __launch_bounds__(kThreads) ArgmaxOfSlices(Search p) {
  Candidate best;
  for (Index slice = threadIdx.x; slice < p.slices; slice += blockDim.x) {
    best = Better{}(best, p.partial[blockIdx.x * p.slices + slice]);
  }
  best = BlockReduce(best, Better{});
  if (threadIdx.x == 0) p.out.At<Index>(blockIdx.x) = best.position;
}

// The input with the searched elements along its last axis, and its other axes in order.
Tensor SearchedRows(const ops::ArgmaxArgs& args, rt::Launch& launch) {
  if (args.dim) return rt::MoveToLast(args.input, *args.dim);
  const Tensor dense = Dense(args.input, launch);
  return {dense.data(), {dense.numel()}, dense.dtype(), dense.device()};
}

bool RowsStartOnPacks(const Tensor& rows) {
  auto bytes = reinterpret_cast<std::uintptr_t>(rows.data());
  for (Index axis = 0; axis + 1 < Rank(rows); ++axis) {
    if (rows.size(axis) > 1) bytes |= rows.stride(axis) * rows.element_size();
  }
  return rows.stride(-1) == 1 && bytes % 16 == 0;
}

int ThreadsFor(Index items) { return static_cast<int>(Min<Index>(RoundUp(items, 32), kThreads)); }

void Argmax(const ops::ArgmaxArgs& args, rt::Launch& launch) {
  RequireDtype(args.input.dtype());
  const Tensor input = SearchedRows(args, launch);
  Output out(args.out, launch);
  const Index rows = Count(args.out);
  const Index length = Extent(input, -1);
  const Index enough_blocks = Index{4} * FactsOf(launch.device().index()).multiprocessors;
  const Index slice_length =
      RoundUp(CeilDiv(length, CeilDiv(enough_blocks, rows)), kShare * kThreads);
  Search p{RowsOf(input, launch),         input.dtype(), SizeOf(input),
           RowsStartOnPacks(input),       rows,          length,
           CeilDiv(length, slice_length), slice_length,  nullptr,
           ViewOf(out.tensor(), launch)};
  // Along an outer axis, neighbouring rows are neighbours in memory.
  if (length <= kShare || (input.stride(-1) != 1 && rows >= 16 * enough_blocks)) {
    LaunchKernel(ArgmaxByThreads, Grid{BlocksFor(rows, kThreads), kThreads}, launch, p);
  } else {
    if (p.slices > 1) p.partial = launch.Scratch<Candidate>(rows * p.slices);
    LaunchKernel(ArgmaxByBlocks,
                 Grid{BlocksFor(rows * p.slices, 1), ThreadsFor(CeilDiv(length, kShare))}, launch,
                 p);
    if (p.slices > 1) LaunchKernel(ArgmaxOfSlices, Grid{rows, ThreadsFor(p.slices)}, launch, p);
  }
  out.Commit();
}

void AddArgmaxKernel(rt::Backend& backend) { backend.kernels.push_back(ops::MakeKernel<Argmax>()); }

const Registration kRegistration(AddArgmaxKernel);

}  // namespace
}  // namespace infini::gpu
