#include <optional>

#include "backends/cuda/kernels/held_row.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/add_rms_norm.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/layer_norm.h"
#include "ops/args/rms_norm.h"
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
};

template <typename Row>
__global__ void __launch_bounds__(kMaxRowThreads) RmsNormRows(const Norm norm) {
  ForEachRow(norm.rows, [&](Index row, bool is_real) {
    HeldRow<Row> x(RowAt<Row>(norm.input, row), is_real ? norm.units : 0);
    if (norm.residual.starts.data != nullptr) {
      x.Add(RowAt<Row>(norm.residual, row), RowAt<Row>(norm.sum, row));
    }
    float squares = 0;
    x.ForEachValue([&](Index, float value) { squares += value * value; });
    const float scale = rsqrtf(BlockReduce(squares, Sum{}) / norm.length + norm.eps);
    const auto out = RowAt<Row>(norm.out, row);
    x.ForEach([&](Index unit, const typename Row::Stored& pack) {
      float weight[Row::kCount];
      norm.weight.Load(unit, 1, weight);
      out.Store(unit, Rounded(out, [&](int i) { return ToFloat(pack[i]) * scale * weight[i]; }));
    });
  });
}

struct Moments {
  GPU_INLINE Moments operator+(const Moments& other) const {
    return {first + other.first, second + other.second};
  }

  float first;
  float second;
};

template <typename Row>
__global__ void __launch_bounds__(kMaxRowThreads) LayerNormRows(const Norm norm) {
  ForEachRow(norm.rows, [&](Index row, bool is_real) {
    const HeldRow<Row> x(RowAt<Row>(norm.input, row), is_real ? norm.units : 0);
    float total = 0;
    x.ForEachValue([&](Index, float value) { total += value; });
    const float mean = BlockReduce(total, Sum{}) / norm.length;
    // The second pass also finds what rounding left out of the mean, which matters where the
    // mean is far larger than the spread.
    Moments moments{0, 0};
    x.ForEachValue([&](Index, float value) {
      moments = moments + Moments{value - mean, (value - mean) * (value - mean)};
    });
    moments = BlockReduce(moments, Sum{});
    const float rest = moments.first / norm.length;
    const float scale = rsqrtf(Max(moments.second / norm.length - rest * rest, 0.0F) + norm.eps);
    const auto out = RowAt<Row>(norm.out, row);
    x.ForEach([&](Index unit, const typename Row::Stored& pack) {
      float weight[Row::kCount];
      float bias[Row::kCount];
      norm.weight.Load(unit, 1, weight);
      norm.bias.Load(unit, -0.0F, bias);
      out.Store(unit, Rounded(out, [&](int i) {
                  return (ToFloat(pack[i]) - mean - rest) * scale * weight[i] + bias[i];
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
