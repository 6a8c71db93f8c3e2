#include "backends/cuda/kernels/held_row.h"
#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/causal_softmax.h"
#include "ops/args/scaled_softmax.h"
#include "ops/args/softmax.h"
#include "ops/float_range.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

struct SoftmaxCall {
  Rows input;
  Rows out;
  Index rows;
  Index length;
  ops::SoftmaxScale scale;
  // Of each run of this many rows, the last keeps every column, and each before it one fewer.
  Divisor queries;
};

template <typename Row>
__global__ void __launch_bounds__(kMaxRowThreads) SoftmaxRows(const SoftmaxCall call) {
  using Stored = typename Row::Stored;
  ForEachRow(call.rows, [&](Index row, bool is_real) {
    Index matrix = row;
    const Index hidden = call.queries.value() - 1 - call.queries.Split(matrix);
    const Index kept = is_real ? Max<Index>(call.length - hidden, 0) : 0;
    const Index units = CeilDiv(kept, Row::kCount);
    const HeldRow<Row> x(RowAt<Row>(call.input, row), units);
    const auto kept_in = [&](Index unit) {
      return static_cast<int>(Min<Index>(kept - unit * Row::kCount, Row::kCount));
    };
    const auto for_each_kept = [&](auto body) {
      x.ForEach([&](Index unit, const Stored& pack) {
        const int count = kept_in(unit);
#pragma unroll
        for (int i = 0; i < Row::kCount; ++i) {
          if (i < count) body(ToFloat(pack[i]));
        }
      });
    };

    float peak = -kInfinity;
    for_each_kept([&](float value) { peak = fmaxf(peak, value * call.scale.before); });
    peak = BlockReduce(peak, Largest{});
    const auto weight = [&](float value) {
      return Exponential<Row>((value * call.scale.before - peak) * call.scale.after);
    };
    float total = 0;
    for_each_kept([&](float value) { total += weight(value); });
    const float factor = 1 / BlockReduce(total, Sum{});

    const auto out = RowAt<Row>(call.out, row);
    x.ForEach([&](Index unit, const Stored& pack) {
      const int count = kept_in(unit);
      out.Store(unit, Rounded(out, [&](int i) {
                  return i < count ? weight(ToFloat(pack[i])) * factor : 0;
                }));
    });
    const Index end = is_real ? call.length / Row::kCount : 0;
    for (Index unit = units + threadIdx.x; unit < end; unit += blockDim.x) {
      out.Store(unit, Rounded(out, [](int) { return 0.0F; }));
    }
  });
}

#if GPU_HAS_F64
__global__ void __launch_bounds__(kMaxRowThreads) SoftmaxDoubles(const SoftmaxCall call) {
  ForEachRow(call.rows, [&](Index row, bool is_real) {
    const double* x = call.input.Row<double>(row);
    const auto for_each = [&](auto body) {
      for (Index i = threadIdx.x; is_real && i < call.length; i += blockDim.x) {
        body(i, x[i * call.input.stride]);
      }
    };
    double peak = -kInfinity;
    for_each([&](Index, double value) { peak = Max(peak, value); });
    peak = BlockReduce(peak, Largest{});
    double total = 0;
    for_each([&](Index, double value) { total += exp(value - peak); });
    total = BlockReduce(total, Sum{});
    auto* out = call.out.Row<double>(row);
    for_each([&](Index i, double value) { out[i * call.out.stride] = exp(value - peak) / total; });
  });
}
#endif

void AlongLastAxis(const Tensor& input, const Tensor& out, double scale, Index queries,
                   rt::Launch& launch) {
  const Output output(out, launch);
  const Index length = Extent(out, -1);
  const SoftmaxCall call{RowsOf(input, launch),         RowsOf(output.tensor(), launch),
                         Count(out) / length,           length,
                         ops::SplitSoftmaxScale(scale), Divisor(queries)};
  if (IsFloat(out.dtype())) {
    VisitRow(out.dtype(), HasPackedRows(input) && HasPackedRows(out), [&](auto tag) {
      using Row = typename decltype(tag)::Type;
      LaunchKernel(SoftmaxRows<Row>, RowGrid(call.rows, length / Row::kCount), launch, call);
    });
#if GPU_HAS_F64
  } else {
    LaunchKernel(SoftmaxDoubles, RowGrid(call.rows, length), launch, call);
#endif
  }
  output.Commit();
}

void Softmax(const ops::SoftmaxArgs& args, rt::Launch& launch) {
  RequireDtype(args.out.dtype());
  const Tensor* input = &args.input;
  if (input->dtype() != args.out.dtype()) {
    CopyTensor(*input, args.out, launch);
    input = &args.out;
  }
  AlongLastAxis(rt::MoveToLast(*input, args.dim), rt::MoveToLast(args.out, args.dim), 1, 1, launch);
}

void ScaledSoftmax(const ops::ScaledSoftmaxArgs& args, rt::Launch& launch) {
  AlongLastAxis(args.input, args.out, args.scale, 1, launch);
}

void CausalSoftmax(const ops::CausalSoftmaxArgs& args, rt::Launch& launch) {
  AlongLastAxis(args.input, args.out, 1, Extent(args.input, -2), launch);
}

void AddSoftmaxKernels(rt::Backend& backend) {
  for (const rt::Kernel& kernel : {ops::MakeKernel<Softmax>(), ops::MakeKernel<ScaledSoftmax>(),
                                   ops::MakeKernel<CausalSoftmax>()}) {
    backend.kernels.push_back(kernel);
  }
}

const Registration kRegistration(AddSoftmaxKernels);

}  // namespace
}  // namespace infini::gpu
