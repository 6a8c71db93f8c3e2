// The gates that only one family each has. They go element by element.

#include "backends/cuda/kernels/reduce.h"
#include "backends/cuda/kernels/sigmoid.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/clamped_swiglu.h"
#include "ops/args/signed_root_gate.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

struct ClampedGating {
  View gate;
  View up;
  View out;
  Index count;
  float alpha;
  float limit;
};

// `Min` and `Clamp` pass a NaN on.
__global__ void __launch_bounds__(kThreads) GateClamped(const ClampedGating p) {
  for (Index i = ThreadIndex(); i < p.count; i += ThreadCount()) {
    const float gate = Min(p.gate.Float(i), p.limit);
    const float up = Clamp(p.up.Float(i), -p.limit, p.limit);
    p.out.SetFloat(i, Sigmoid(p.alpha * gate) * gate * (up + 1));
  }
}

void ClampedSwiglu(const ops::ClampedSwigluArgs& args, rt::Launch& launch) {
  const Index half = Extent(args.out, -1);
  const Output out(args.out, launch);
  const ClampedGating p{ViewOf(rt::Narrow(args.input, -1, 0, half), launch),
                        ViewOf(rt::Narrow(args.input, -1, half, half), launch),
                        ViewOf(out.tensor(), launch),
                        Count(args.out),
                        static_cast<float>(args.alpha),
                        static_cast<float>(args.limit)};
  LaunchKernel(GateClamped, BlocksFor(p.count), launch, p);
  out.Commit();
}

struct RootGating {
  Rows query;
  Rows key;
  Rows value;
  Rows out;
  Index rows;
  Index streams;
  Index width;
  float scale;
};

// A block takes a row, and has read all of it before it writes.
__global__ void __launch_bounds__(kThreads) GateBySignedRoot(const RootGating p) {
  for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
    float sum = 0;
    for (Index i = threadIdx.x; i < p.width; i += blockDim.x) {
      sum += p.query.Float(row, i) * p.key.Float(row, i);
    }
    const float x = BlockReduce(sum, Sum{}) * p.scale;
    const float gate = Sigmoid(x == 0 ? 0 : copysignf(sqrtf(Max(fabsf(x), 1e-6F)), x));
    const View& out = p.out.starts;
    for (Index i = threadIdx.x; i < p.width; i += blockDim.x) {
      StoreFloat(out.data, out.dtype, out.Offset(row) + i * p.out.stride,
                 gate * p.value.Float(row / p.streams, i));
    }
  }
}

void SignedRootGate(const ops::SignedRootGateArgs& args, rt::Launch& launch) {
  const Index width = Extent(args.out, 2);
  const RootGating p{RowsOf(args.query, launch),
                     RowsOf(args.key, launch),
                     RowsOf(args.value, launch),
                     RowsOf(args.out, launch),
                     Count(args.out) / width,
                     Extent(args.out, 1),
                     width,
                     1 / std::sqrt(static_cast<float>(width))};
  const Index threads = Min<Index>(RoundUp(width, kGroupLanes), kThreads);
  LaunchKernel(GateBySignedRoot, Grid{BlocksFor(p.rows, 1), threads}, launch, p);
}

void AddGateKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<ClampedSwiglu>());
  backend.kernels.push_back(ops::MakeKernel<SignedRootGate>());
}

const Registration kRegistration(AddGateKernels);

}  // namespace
}  // namespace infini::gpu
