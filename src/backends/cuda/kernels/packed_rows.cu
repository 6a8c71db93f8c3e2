// A block takes four rows of the weight, and its threads share out their columns. So even a small
// matrix gives every multiprocessor several blocks.

#include "backends/cuda/kernels/packed_rows.h"
#include "backends/cuda/kernels/reduce.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "runtime/registry.h"

namespace infini::gpu {
namespace {

constexpr int kOutputs = 4;
constexpr int kMostRows = 4;
constexpr int kMostThreads = 128;

struct PackedRows {
  Rows x;
  PackedWeights weights;
  Strided bias;
  Rows out;
  View ids;
  Index last_id;
  Index rows;
  // What a thread takes at a time: groups, or runs of floats.
  Index units;
  // Neighbouring blocks take the same weights for other rows, and find them in cache.
  Divisor row_blocks;
  Index blocks;
};

template <int kRows>
struct Sums {
  // `get_run(output, values)` gives the weights of that column's run.
  template <typename GetRun>
  GPU_INLINE void AddRun(const PackedRows& p, Index column, const GetRun& get_run) {
    float x[kRows][kRunColumns];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      LoadFloats(p.x.starts.data, p.x.starts.dtype, starts[row] + column, x[row]);
    }
#pragma unroll
    for (int output = 0; output < kOutputs; ++output) {
      float weights[kRunColumns];
      get_run(output, weights);
#pragma unroll
      for (int i = 0; i < kRunColumns * kRows; ++i) {
        values[i % kRows][output] += x[i % kRows][i / kRows] * weights[i / kRows];
      }
    }
  }

  Index starts[kRows];
  float values[kRows][kOutputs];
};

// `Weight` is a float type, or `WeightGroup`.
template <typename Weight, int kRows>
GPU_INLINE void AddUnit(const PackedRows& p, const char* const (&weights)[kOutputs], Index unit,
                        Sums<kRows>& sums) {
  if constexpr (std::is_same_v<Weight, WeightGroup>) {
    WeightGroup groups[kOutputs];
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) groups[i].Load(p.weights, weights[i], unit);
#pragma unroll
    for (WeightGroup& group : groups) group.Decode(p.weights);
#pragma unroll
    for (int run = 0; run < kGroupRuns; ++run) {
      const Index column = unit * kGroupColumns + run * kRunColumns;
      if (column >= p.weights.columns) break;
      sums.AddRun(p, column, [&](int output, float (&values)[kRunColumns]) {
        groups[output].GetRun(p.weights, run, values);
      });
    }
  } else {
    Pack<Weight, kRunColumns> packs[kOutputs];
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      packs[i] =
          LoadPack<kRunColumns>(reinterpret_cast<const Weight*>(weights[i]) + unit * kRunColumns);
    }
    sums.AddRun(p, unit * kRunColumns, [&](int output, float (&values)[kRunColumns]) {
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) values[i] = ToFloat(packs[output][i]);
    });
  }
}

// Thread `row * kOutputs + output` gets that sum.
template <int kRows>
GPU_INLINE float SumOverBlock(const Sums<kRows>& sums) {
  __shared__ float partials[kMostThreads / kGroupLanes][kGroupLanes];
  const int lane = static_cast<int>(threadIdx.x) % kGroupLanes;
  float own = 0;
#pragma unroll
  for (int i = 0; i < kRows * kOutputs; ++i) {
    const float sum = GroupReduce(sums.values[i / kOutputs][i % kOutputs], Sum{});
    if (lane == i) own = sum;
  }
  partials[threadIdx.x / kGroupLanes][lane] = own;
  __syncthreads();
  own = 0;
  for (unsigned group = 0; group < blockDim.x / kGroupLanes; ++group) own += partials[group][lane];
  __syncthreads();
  return own;
}

// Rows and outputs past the end repeat the last one, and are not stored.
template <typename Weight, int kRows>
__global__ void GPU_RESIDENT_BLOCKS(kMostThreads, kRows == 1 ? 4 : 2)
    PackedRowsKernel(const PackedRows p) {
  for (Index block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    Index tile = block;
    const Index first_row = p.row_blocks.Split(tile) * kRows;
    const Index id = p.ids.data == nullptr ? 0 : Min(p.ids.Integer(first_row), p.last_id);
    Sums<kRows> sums{};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      sums.starts[row] = p.x.starts.Offset(Min(first_row + row, p.rows - 1));
    }
    const char* weights[kOutputs];
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      weights[i] =
          p.weights.Row(id * p.weights.rows + Min(tile * kOutputs + i, p.weights.rows - 1));
    }
    for (Index unit = threadIdx.x; id >= 0 && unit < p.units; unit += blockDim.x) {
      AddUnit<Weight>(p, weights, unit, sums);
    }
    const float sum = SumOverBlock(sums);
    const Index row = first_row + threadIdx.x / kOutputs;
    const Index output = tile * kOutputs + threadIdx.x % kOutputs;
    if (row >= Min(first_row + kRows, p.rows) || output >= p.weights.rows) continue;
    const float bias = p.bias.data != nullptr && id >= 0 ? p.bias.Float(id, output) : 0;
    StoreFloat(p.out.starts.data, p.out.starts.dtype,
               p.out.starts.Offset(row) + output * p.out.stride, sum + bias);
  }
}

using Kernel = void (*)(PackedRows);

Kernel KernelFor(const PackedWeights& weights, int rows) {
  if (rows > 1) return PackedRowsKernel<WeightGroup, kMostRows>;
  if (weights.IsQuantized()) return PackedRowsKernel<WeightGroup, 1>;
  return VisitFloat(weights.dtype,
                    [](auto zero) -> Kernel { return PackedRowsKernel<decltype(zero), 1>; });
}

}  // namespace

Tensor InRuns(const Tensor& x, rt::Launch& launch) {
  if (x.numel() == 0 || HasRunsOf(kRunColumns, x)) return x;
  Tensor::Shape shape = x.shape();
  shape.back() = RoundUp(Extent(x, -1), kRunColumns);
  Tensor padded = ScratchTensor(shape, x.dtype(), launch);
  rt::PlatformRuntime(kPlatform).SetAsync(padded.data(), 0, padded.numel() * padded.element_size(),
                                          launch.stream());
  CopyTensor(x, rt::Narrow(padded, -1, 0, Extent(x, -1)), launch);
  return padded;
}

void MultiplyPackedRows(const PackedProduct& product, rt::Launch& launch) {
  const PackedWeights& weights = product.weights;
  const Index rows = Count(product.out) / weights.rows;
  const int block_rows = product.ids || rows == 1 ? 1 : kMostRows;
  const Index row_blocks = CeilDiv(rows, block_rows);
  const PackedRows p{RowsOf(product.x, launch),
                     weights,
                     StridedOf(product.bias),
                     RowsOf(product.out, launch),
                     ViewOf(product.ids, launch),
                     product.matrices - 1,
                     rows,
                     CeilDiv(weights.columns, weights.IsQuantized() ? kGroupColumns : kRunColumns),
                     Divisor(row_blocks),
                     row_blocks * CeilDiv(weights.rows, kOutputs)};
  const Index threads = Clamp<Index>(RoundUp(p.units, kGroupLanes), kGroupLanes, kMostThreads);
  LaunchKernel(KernelFor(weights, block_rows), Grid{BlocksFor(p.blocks, 1), threads}, launch, p);
}

}  // namespace infini::gpu
