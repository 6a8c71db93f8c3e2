// The int8 product: on BLAS where that is exact and takes the layout, else a tiled kernel.

#include "backends/cuda/blas.h"
#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "backends/cuda/registration.h"
#include "ops/args/cutlass_scaled_mm.h"
#include "ops/kernel.h"
#include "runtime/views.h"

namespace infini::gpu {
namespace {

// No sum of this many products overflows int32.
constexpr Index kExactDepth = (1 << 17) - 1;
// A block has a square of outputs, and takes as many bytes of each of their rows at a time.
constexpr int kSide = 64;
constexpr int kThreadsPerSide = 16;
constexpr int kOwn = kSide / kThreadsPerSide;
// Rows in shared memory are padded by a word, which puts them in different banks.
constexpr int kWords = kSide / 4;
using SharedTile = int[kSide][kWords + 1];

struct Operand {
  Strided matrix;
  bool is_aligned;
  Index rows;
};

struct ScaledProduct {
  Operand x;
  Operand y;
  Index depth;
  Strided scale_x;
  Strided scale_y;
  Strided bias;
  Strided out;

  GPU_INLINE void Finish(Index row, Index column, float sum) const {
    const float scaled = sum * scale_x.At<float>(row, column) * scale_y.At<float>(row, column);
    out.SetFloat(row, column, bias.data != nullptr ? scaled + bias.Float(0, column) : scaled);
  }
};

// Each thread loads 16 bytes. Past the end of a row they are 0.
GPU_INLINE void LoadTile(const Operand& from, Index first_row, Index first_k, Index depth,
                         SharedTile& tile) {
  const Index row = first_row + threadIdx.x / 4;
  const Index k = first_k + threadIdx.x % 4 * 16;
  int* words = &tile[threadIdx.x / 4][threadIdx.x % 4 * 4];
  if (row >= from.rows) return;
  if (from.is_aligned && k + 16 <= depth) {
    const auto pack = LoadPack<4>(reinterpret_cast<const int*>(&from.matrix.At<char>(row, k)));
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = pack[i];
    return;
  }
  for (int i = 0; i < 16; ++i) {
    reinterpret_cast<char*>(words)[i] = k + i < depth ? from.matrix.At<char>(row, k + i) : '\0';
  }
}

GPU_INLINE int DotOfFour(int a, int b) {
  int sum = 0;
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return sum;
}

// Rows past the end of a tile hold anything, and their sums are not stored.
__global__ void __launch_bounds__(kThreadsPerSide* kThreadsPerSide)
    MultiplyInt8(ScaledProduct p, Index column_tiles, Index tiles) {
  __shared__ int x[kSide][kWords + 1];
  __shared__ int y[kSide][kWords + 1];
  const int own_row = threadIdx.x / kThreadsPerSide * kOwn;
  const int own_column = threadIdx.x % kThreadsPerSide;
  for (Index tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const Index first_row = tile / column_tiles * kSide;
    const Index first_column = tile % column_tiles * kSide;
    const bool has_outputs = first_row + own_row < p.x.rows && first_column + own_column < p.y.rows;
    Index totals[kOwn * kOwn] = {};
    for (Index k = 0; k < p.depth; k += kSide) {
      LoadTile(p.x, first_row, k, p.depth, x);
      LoadTile(p.y, first_column, k, p.depth, y);
      __syncthreads();
      if (has_outputs) {
        int sums[kOwn * kOwn] = {};
#pragma unroll 1
        for (int word = 0; word < kWords; ++word) {
#pragma unroll
          for (int i = 0; i < kOwn * kOwn; ++i) {
            sums[i] += DotOfFour(x[own_row + i / kOwn][word],
                                 y[own_column + i % kOwn * kThreadsPerSide][word]);
          }
        }
#pragma unroll
        for (int i = 0; i < kOwn * kOwn; ++i) totals[i] += sums[i];
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kOwn * kOwn; ++i) {
      const Index row = first_row + own_row + i / kOwn;
      const Index column = first_column + own_column + i % kOwn * kThreadsPerSide;
      if (row < p.x.rows && column < p.y.rows) p.Finish(row, column, static_cast<float>(totals[i]));
    }
  }
}

__global__ void __launch_bounds__(kThreads) ScaleSums(ScaledProduct p, const int* sums) {
  for (Index i = ThreadIndex(); i < p.x.rows * p.y.rows; i += ThreadCount()) {
    const Index row = i / p.y.rows;
    p.Finish(row, i - row * p.y.rows, static_cast<float>(sums[i]));
  }
}

Operand OperandOf(const Tensor& matrix) {
  return {StridedOf(matrix), HasAlignedRows(matrix), Extent(matrix, 0)};
}

// Matrix units want both operands dense along K, and K and N in whole packs.
bool SuitsBlas(const ScaledProduct& p, const Tensor& x, const Tensor& y) {
  return BlasMultipliesInt8() && p.x.is_aligned && p.y.is_aligned && p.depth > 0 &&
         p.depth <= kExactDepth && p.depth % 16 == 0 && p.y.rows % 16 == 0 &&
         Max(p.x.rows, p.y.rows) <= kLargestBlasSize && HasBlasLayout(x) && HasBlasLayout(y);
}

void CutlassScaledMm(const ops::CutlassScaledMmArgs& args, rt::Launch& launch) {
  const Tensor y = args.b.T();
  const ScaledProduct p{
      OperandOf(args.a),       OperandOf(y),         Extent(y, 1),       StridedOf(args.scale_a),
      StridedOf(args.scale_b), StridedOf(args.bias), StridedOf(args.out)};
  if (SuitsBlas(p, args.a, y)) {
    const Blas blas(launch);
    const Tensor sums = ScratchTensor(args.out.shape(), DataType::kInt32, launch);
    blas.Multiply(args.a, y, sums, 1, 0);
    return LaunchKernel(ScaleSums, Grid{BlocksFor(Count(sums), kThreads), kThreads}, launch, p,
                        static_cast<const int*>(sums.data()));
  }
  const Index column_tiles = CeilDiv(p.y.rows, kSide);
  const Index tiles = CeilDiv(p.x.rows, kSide) * column_tiles;
  LaunchKernel(MultiplyInt8, Grid{BlocksFor(tiles, 1), kThreadsPerSide * kThreadsPerSide}, launch,
               p, column_tiles, tiles);
}

void AddScaledProductKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<CutlassScaledMm>());
}

const Registration kRegistration(AddScaledProductKernel);

}  // namespace
}  // namespace infini::gpu
