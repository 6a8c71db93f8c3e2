#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/kernels/reductions.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/add_rms_norm.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/layer_norm.h"
#include "ops/args/rms_norm.h"

namespace infini::cpu {
namespace {

const float* AsFloatsOr(float absent, const std::optional<Tensor>& vector, Index length,
                        rt::Launch& launch) {
  if (vector) return AsFloats(*vector, launch);
  auto* constant = launch.Scratch<float>(length);
  std::fill_n(constant, length, absent);
  return constant;
}

// Calls `body(x, y)` with each row of `input`, and the place for that row of `out`.
template <typename Body>
void MapRows(const Tensor& input, const Tensor& out, const Body& body) {
  rt::VisitFloat(input.dtype(), [&]<typename T>(T) {
    ParallelFor(RowCount(input), Extent(input, -1), [&](Index begin, Index end) {
      LocalMemory memory;
      const Rows<T> inputs(input, memory);
      const Rows<T> outs(out, memory);
      for (Index row = begin; row < end; ++row) {
        body(inputs.Read(row), outs.Target(row));
        outs.Commit(row);
      }
    });
  });
}

// False where a sum may have overflowed, or its terms underflowed.
bool FitsFloat(float mean_square) { return mean_square >= 0x1p-100F && mean_square < kInfinity; }

// For the rows that f32 cannot normalise. With a `bias` it is a layer norm, else an RMS norm.
template <typename T>
[[gnu::cold, gnu::noinline]] void NormalizeInDoubles(const T* x, const float* weight,
                                                     const float* bias, double eps, T* out,
                                                     Index length) {
  const auto count = static_cast<double>(length);
  double total = 0;
  for (Index i = 0; bias != nullptr && i < length; ++i) total += static_cast<float>(x[i]);
  const auto centred = [x, mean = total / count](Index i) {
    return static_cast<float>(x[i]) - mean;
  };
  double squares = 0;
  for (Index i = 0; i < length; ++i) squares += centred(i) * centred(i);
  const double scale = 1 / std::sqrt(squares / count + eps);
  for (Index i = 0; i < length; ++i) {
    const double value = centred(i) * scale * weight[i];
    out[i] = T(static_cast<float>(bias != nullptr ? value + bias[i] : value));
  }
}

template <typename T>
INFINI_INLINE void ScaleByRms(const T* x, float squares, const float* weight, double eps, T* out,
                              Index length) {
  const float mean_square = squares / static_cast<float>(length) + static_cast<float>(eps);
  if (!FitsFloat(mean_square)) return NormalizeInDoubles(x, weight, nullptr, eps, out, length);
  const float scale = 1 / std::sqrt(mean_square);
  ForEachVector(length, [=](Index i, auto lanes) {
    // The next rows usually follow these, and this pass leaves memory half idle.
    Prefetch(x + i, length * Index{sizeof(T)});
    Prefetch(out + i, length * Index{sizeof(T)});
    lanes.Store(out + i, lanes.Load(x + i) * scale * lanes.Load(weight + i));
  });
}

void RmsNorm(const ops::RmsNormArgs& args, rt::Launch& launch) {
  const Index length = Extent(args.input, -1);
  const float* weight = AsFloats(args.weight, launch);
  MapRows(args.input, args.out, [&]<typename T>(const T* x, T* out) {
    const float squares = SumOver(length, [=](Index i, auto lanes) {
      const Vec value = lanes.Load(x + i);
      return value * value;
    });
    ScaleByRms(x, squares, weight, args.eps, out, length);
  });
}

// `sum = input + residual`, then `out = rms(sum) * weight`.
void AddThenNormalize(const Tensor& input, const Tensor& residual, const float* weight, double eps,
                      const Tensor& sum, const Tensor& out) {
  const Index length = Extent(input, -1);
  rt::VisitFloat(input.dtype(), [&]<typename T>(T) {
    ParallelFor(RowCount(input), 2 * length, [&](Index begin, Index end) {
      LocalMemory memory;
      const Rows<T> inputs(input, memory);
      const Rows<T> residuals(residual, memory);
      const Rows<T> sums(sum, memory);
      const Rows<T> outs(out, memory);
      for (Index row = begin; row < end; ++row) {
        const T* x = inputs.Read(row);
        const T* y = residuals.Read(row);
        T* z = sums.Target(row);
        const float squares = SumOver(length, [=](Index i, auto lanes) {
          const Vec exact = lanes.Load(x + i) + lanes.Load(y + i);
          lanes.Store(z + i, exact);
          const Vec rounded = RoundTo<T>(exact);
          return rounded * rounded;
        });
        ScaleByRms(z, squares, weight, eps, outs.Target(row), length);
        sums.Commit(row);
        outs.Commit(row);
      }
    });
  });
}

void FusedAddRmsNorm(const ops::FusedAddRmsNormArgs& args, rt::Launch& launch) {
  AddThenNormalize(args.input, args.residual,
                   AsFloatsOr(1, args.weight, Extent(args.input, -1), launch), args.epsilon,
                   args.residual, args.input);
}

void AddRmsNorm(const ops::AddRmsNormArgs& args, rt::Launch& launch) {
  AddThenNormalize(args.input, args.residual, AsFloats(args.weight, launch), args.eps,
                   args.residual_out, args.out);
}

void LayerNorm(const ops::LayerNormArgs& args, rt::Launch& launch) {
  const Index length = Extent(args.input, -1);
  const float* weight = AsFloatsOr(1, args.weight, length, launch);
  const float* bias = AsFloatsOr(-0.0F, args.bias, length, launch);
  const auto count = static_cast<float>(length);
  MapRows(args.input, args.out, [&]<typename T>(const T* x, T* out) {
    // The second pass also finds what rounding left out of the mean, which matters where the
    // mean is far larger than the spread.
    const float mean =
        SumOver(length, [=](Index i, auto lanes) { return lanes.Load(x + i); }) / count;
    const auto centred = [=](Index i, auto lanes) { return lanes.Load(x + i) - mean; };
    const float rest = SumOver(length, centred) / count;
    const float squares = SumOver(length, [=](Index i, auto lanes) {
      const Vec value = centred(i, lanes) - rest;
      return value * value;
    });
    const float variance = squares / count + static_cast<float>(args.eps);
    if (!FitsFloat(variance)) return NormalizeInDoubles(x, weight, bias, args.eps, out, length);
    const float scale = 1 / std::sqrt(variance);
    ForEachVector(length, [=](Index i, auto lanes) {
      const Vec normalized = (centred(i, lanes) - rest) * scale;
      lanes.Store(out + i, normalized * lanes.Load(weight + i) + lanes.Load(bias + i));
    });
  });
}

const Registration<RmsNorm> kRmsNorm;
const Registration<FusedAddRmsNorm> kFusedAddRmsNorm;
const Registration<AddRmsNorm> kAddRmsNorm;
const Registration<LayerNorm> kLayerNorm;

}  // namespace
}  // namespace infini::cpu
