#include <optional>

#include "backends/cuda/kernels/held_row.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/add_rms_norm.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/layer_norm.h"
#include "ops/args/rms_norm.h"
#include "ops/float_range.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

// A weight or a bias, in any float dtype; `data` is null if there is none.
struct Coefficients {
  template <int kCount>
  GPU_INLINE void Load(Index unit, float absent, float (&values)[kCount]) const {
    if (data != nullptr) return LoadFloats(data, dtype, unit * kCount * stride, values);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = absent;
  }

  const void* data = nullptr;
  DataType dtype = DataType::kFloat32;
  Index stride = 0;
};

// With a `residual`, its sum with `input` is written to `sum`, and is what gets normalised.
struct Norm {
  Rows input;
  Rows residual;
  Rows sum;
  Rows out;
  Coefficients weight;
  Coefficients bias;
  Index rows = 0;
  Index units = 0;
  float length = 0;
  float eps = 0;
  float shrunk_eps = 0;
};

// Two sums that share one reduction.
struct Sums {
  GPU_INLINE Sums operator+(const Sums& other) const {
    return {first + other.first, second + other.second};
  }

  float first;
  float second;
};

// Without the block count, nvcc spills a register to fit in one block more.
template <typename Row>
__global__ void GPU_RESIDENT_BLOCKS(kMaxRowThreads, 1) RmsNormRows(const Norm norm) {
  ForEachRow(norm.rows, [&](Index row, bool is_real) {
    HeldRow<Row> x(RowAt<Row>(norm.input, row), is_real ? norm.units : 0);
    if (norm.residual.starts.data != nullptr) {
      x.Add(RowAt<Row>(norm.residual, row), RowAt<Row>(norm.sum, row));
    }
    // A block's rows reduce together, so one that overflows could not repeat the pass alone.
    Sums squares{0, 0};
    x.ForEachValue([&](Index, float value) {
      const float shrunk = value * ops::kShrink;
      squares = squares + Sums{value * value, shrunk * shrunk};
    });
    squares = BlockReduce(squares, Sum{});
    const bool fits = squares.first < ops::kHugeSquares;
    const float factor = fits ? 1 : ops::kShrink;
    const float scale = rsqrtf(fits ? squares.first / norm.length + norm.eps
                                    : squares.second / norm.length + norm.shrunk_eps);
    const auto out = RowAt<Row>(norm.out, row);
    x.ForEach([&](Index unit, const typename Row::Stored& pack) {
      float weight[Row::kCount];
      norm.weight.Load(unit, 1, weight);
      out.Store(unit,
                Rounded(out, [&](int i) { return ToFloat(pack[i]) * factor * scale * weight[i]; }));
    });
  });
}

template <typename Row>
__global__ void __launch_bounds__(kMaxRowThreads) LayerNormRows(const Norm norm) {
  ForEachRow(norm.rows, [&](Index row, bool is_real) {
    const HeldRow<Row> x(RowAt<Row>(norm.input, row), is_real ? norm.units : 0);
    // Half the mean cannot overflow, however it is rounded.
    const float half_share = 0.5F / norm.length;
    Sums raw{0, 0};
    x.ForEachValue(
        [&](Index, float value) { raw = raw + Sums{value * half_share, value * value}; });
    raw = BlockReduce(raw, Sum{});
    const bool fits = raw.second < ops::kHugeSquares;
    const float factor = fits ? 1 : ops::kShrink;
    const float mean = raw.first * (2 * factor);
    const auto centred = [&](float value) { return value * factor - mean; };
    // The second pass also finds what rounding left out of the mean, which matters where the
    // mean is far larger than the spread.
    Sums moments{0, 0};
    x.ForEachValue([&](Index, float value) {
      moments = moments + Sums{centred(value), centred(value) * centred(value)};
    });
    moments = BlockReduce(moments, Sum{});
    const float rest = moments.first / norm.length;
    const float variance = Max(moments.second / norm.length - rest * rest, 0.0F);
    const float scale = rsqrtf(variance + (fits ? norm.eps : norm.shrunk_eps));
    const auto out = RowAt<Row>(norm.out, row);
    x.ForEach([&](Index unit, const typename Row::Stored& pack) {
      float weight[Row::kCount];
      float bias[Row::kCount];
      norm.weight.Load(unit, 1, weight);
      norm.bias.Load(unit, -0.0F, bias);
      out.Store(unit, Rounded(out, [&](int i) {
                  return (centred(ToFloat(pack[i])) - rest) * scale * weight[i] + bias[i];
                }));
    });
  });
}

Coefficients CoefficientsOf(const std::optional<Tensor>& vector, Index run, rt::Launch& launch) {
  if (!vector) return {};
  const Tensor usable = HasRunsOf(run, *vector) ? *vector : Dense(*vector, launch);
  return {usable.data(), usable.dtype(), usable.stride(0)};
}

struct Operands {
  const Tensor& input;
  const Tensor& out;
  std::optional<Tensor> weight;
  double eps;
  // Both or neither.
  const Tensor* residual = nullptr;
  const Tensor* sum = nullptr;
};

void Normalize(const Operands& call, bool centres, const std::optional<Tensor>& bias,
               rt::Launch& launch) {
  const Output out(call.out, launch);
  std::optional<Output> sum;
  Norm norm;
  norm.input = RowsOf(call.input, launch);
  norm.out = RowsOf(out.tensor(), launch);
  bool is_packed = HasPackedRows(call.input) && HasPackedRows(call.out);
  if (call.residual != nullptr) {
    norm.residual = RowsOf(*call.residual, launch);
    norm.sum = RowsOf(sum.emplace(*call.sum, launch).tensor(), launch);
    is_packed = is_packed && HasPackedRows(*call.residual) && HasPackedRows(*call.sum);
  }
  const Index length = Extent(call.input, -1);
  norm.rows = Count(call.input) / length;
  norm.length = static_cast<float>(length);
  norm.eps = static_cast<float>(call.eps);
  norm.shrunk_eps = ops::ShrunkEps(call.eps);
  VisitRow(call.input.dtype(), is_packed, [&](auto tag) {
    using Row = typename decltype(tag)::Type;
    norm.units = length / Row::kCount;
    norm.weight = CoefficientsOf(call.weight, Row::kCount, launch);
    norm.bias = CoefficientsOf(bias, Row::kCount, launch);
    LaunchKernel(centres ? LayerNormRows<Row> : RmsNormRows<Row>, RowGrid(norm.rows, norm.units),
                 launch, norm);
  });
  if (sum) sum->Commit();
  out.Commit();
}

void RmsNorm(const ops::RmsNormArgs& args, rt::Launch& launch) {
  Normalize({args.input, args.out, args.weight, args.eps}, false, {}, launch);
}

void FusedAddRmsNorm(const ops::FusedAddRmsNormArgs& args, rt::Launch& launch) {
  Normalize({args.input, args.input, args.weight, args.epsilon, &args.residual, &args.residual},
            false, {}, launch);
}

void AddRmsNorm(const ops::AddRmsNormArgs& args, rt::Launch& launch) {
  Normalize({args.input, args.out, args.weight, args.eps, &args.residual, &args.residual_out},
            false, {}, launch);
}

void LayerNorm(const ops::LayerNormArgs& args, rt::Launch& launch) {
  Normalize({args.input, args.out, args.weight, args.eps}, true, args.bias, launch);
}

void AddNormalizationKernels(rt::Backend& backend) {
  for (const rt::Kernel& kernel : {ops::MakeKernel<RmsNorm>(), ops::MakeKernel<FusedAddRmsNorm>(),
                                   ops::MakeKernel<AddRmsNorm>(), ops::MakeKernel<LayerNorm>()}) {
    backend.kernels.push_back(kernel);
  }
}

const Registration kRegistration(AddNormalizationKernels);

}  // namespace
}  // namespace infini::gpu
