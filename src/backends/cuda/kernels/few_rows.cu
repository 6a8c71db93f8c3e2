// Each group of lanes streams two rows of `y` in 16-byte loads, while `x` stays in cache.

#include "backends/cuda/kernels/few_rows.h"
#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/kernels/reduce.h"
#include "backends/cuda/kernels/strided.h"

namespace infini::gpu {
namespace {

// With more, the arithmetic takes longer than the reading, and matrix units win.
constexpr int kMostRows = 4;
constexpr int kColumns = 2;
// Loads in flight for each column: enough to cover the latency of memory.
constexpr int kAhead = 4;
constexpr int kBlockThreads = 128;
constexpr int kBlockColumns = kBlockThreads / kGroupLanes * kColumns;

struct FewRows {
  Strided x;
  Strided y;
  Strided out;
  Strided addend;
  int rows;
  Index columns;
  Index depth;
  float alpha;
  float beta;
};

template <typename X, typename Y, int kRows>
GPU_INLINE void Accumulate(const X* const (&x)[kRows], Index k, const Pack<Y> (&y)[kColumns],
                           float (&sums)[kRows][kColumns]) {
  constexpr int kPack = kPackSize<X>;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int first = 0; first < kPackSize<Y>; first += kPack) {
      const auto values = LoadPack<kPack>(x[row] + k + first);
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
          sums[row][column] += ToFloat(values[i]) * ToFloat(y[column][first + i]);
        }
      }
    }
  }
}

// Rows and columns past the end repeat the last one, and are not stored.
template <typename X, typename Y, int kRows>
__global__ void __launch_bounds__(kBlockThreads) FewRowsKernel(FewRows p) {
  constexpr int kPack = kPackSize<Y>;
  constexpr int kStep = kGroupLanes * kPack;
  const int lane = threadIdx.x % kGroupLanes;
  const Index first = Index{blockIdx.x} * kBlockColumns + threadIdx.x / kGroupLanes * kColumns;
  const X* x[kRows];
  const Y* y[kColumns];
#pragma unroll
  for (int row = 0; row < kRows; ++row) x[row] = &p.x.At<X>(Min(row, p.rows - 1), 0);
#pragma unroll
  for (int column = 0; column < kColumns; ++column) {
    y[column] = &p.y.At<Y>(Min(first + column, p.columns - 1), 0);
  }

  float sums[kRows][kColumns] = {};
  for (Index k = lane * kPack; k < p.depth; k += kAhead * kStep) {
    Pack<Y> packs[kAhead][kColumns];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      // A load past the end repeats the first, so that no branch separates the loads.
      const Index at = k + i * kStep < p.depth ? k + i * kStep : k;
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
        packs[i][column] = LoadPack<kPack>(y[column] + at);
      }
    }
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (k + i * kStep < p.depth) Accumulate<X, Y, kRows>(x, k + i * kStep, packs[i], sums);
    }
  }

  float own = 0;
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    const float sum = GroupReduce(sums[i / kColumns][i % kColumns], Sum{});
    if (lane == i) own = sum;
  }
  const int row = lane / kColumns;
  const Index column = first + lane % kColumns;
  if (row >= p.rows || column >= p.columns) return;
  const float addend = p.addend.data != nullptr ? p.beta * p.addend.Float(row, column) : 0;
  p.out.SetFloat(row, column, p.alpha * own + addend);
}

template <typename X, typename Y>
void Run(const FewRows& p, rt::Launch& launch) {
  LaunchKernel(p.rows == 1 ? FewRowsKernel<X, Y, 1> : FewRowsKernel<X, Y, kMostRows>,
               Grid{CeilDiv(p.columns, kBlockColumns), kBlockThreads}, launch, p);
}

}  // namespace

bool HasFewRows(const Product& product) {
  const Tensor& y = product.y;
  if (product.out.ndim() != 2 || product.out.size(0) > kMostRows) return false;
  // Long sums for few columns would leave most of the device idle; BLAS splits them.
  const bool fills_the_device = y.size(0) >= 1024 || y.size(1) <= 16384;
  return fills_the_device && y.size(0) <= INT32_MAX && y.size(1) * y.element_size() % 16 == 0 &&
         HasAlignedRows(product.x) && HasAlignedRows(y);
}

void MultiplyFewRows(const Product& product, rt::Launch& launch) {
  const FewRows p{StridedOf(product.x),
                  StridedOf(product.y),
                  StridedOf(product.out),
                  StridedOf(product.addend),
                  static_cast<int>(product.x.size(0)),
                  static_cast<Index>(product.y.size(0)),
                  static_cast<Index>(product.y.size(1)),
                  product.alpha,
                  product.beta};
  VisitFloat(p.y.dtype, [&](auto zero) {
    using Y = decltype(zero);
    if (p.x.dtype == p.y.dtype) return Run<Y, Y>(p, launch);
    Run<float, Y>(p, launch);
  });
}

}  // namespace infini::gpu
