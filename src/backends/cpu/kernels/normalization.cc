#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/reductions.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

const float* WeightOrOnes(const std::optional<Tensor>& weight, Index length, rt::Launch& launch) {
  if (weight) return AsFloats(*weight, launch);
  auto* ones = launch.Scratch<float>(length);
  std::fill_n(ones, length, 1.0F);
  return ones;
}

template <typename T>
void ScaleByRms(const T* x, float squares, const float* weight, float eps, T* out, Index length) {
  const float scale = 1 / std::sqrt(squares / static_cast<float>(length) + eps);
  ForEachVector(length, [=](Index i, auto lanes) {
    lanes.Store(out + i, lanes.Load(x + i) * scale * lanes.Load(weight + i));
  });
}

void RmsNorm(const ops::RmsNormArgs& args, rt::Launch& launch) {
  const Index length = Extent(args.input, -1);
  const float* weight = AsFloats(args.weight, launch);
  rt::VisitFloat(args.input.dtype(), [&]<typename T>(T) {
    ParallelFor(RowCount(args.input), length, [&](Index begin, Index end) {
      LocalMemory memory;
      const Rows<T> input(args.input, memory);
      const Rows<T> out(args.out, memory);
      for (Index row = begin; row < end; ++row) {
        const T* x = input.Read(row);
        const float squares = SumOver(length, [=](Index i, auto lanes) {
          const Vec value = lanes.Load(x + i);
          return value * value;
        });
        ScaleByRms(x, squares, weight, static_cast<float>(args.eps), out.Target(row), length);
        out.Commit(row);
      }
    });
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
        ScaleByRms(z, squares, weight, static_cast<float>(eps), outs.Target(row), length);
        sums.Commit(row);
        outs.Commit(row);
      }
    });
  });
}

void FusedAddRmsNorm(const ops::FusedAddRmsNormArgs& args, rt::Launch& launch) {
  AddThenNormalize(args.input, args.residual,
                   WeightOrOnes(args.weight, Extent(args.input, -1), launch), args.epsilon,
                   args.residual, args.input);
}

const Registration<RmsNorm> kRmsNorm;
const Registration<FusedAddRmsNorm> kFusedAddRmsNorm;

}  // namespace
}  // namespace infini::cpu
