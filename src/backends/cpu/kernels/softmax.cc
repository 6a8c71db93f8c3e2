#include "ops/args/softmax.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "backends/cpu/kernels/softmax_row.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/causal_softmax.h"
#include "ops/args/scaled_softmax.h"

namespace infini::cpu {
namespace {

// Along the last axis. Row `r` keeps its first `kept(r)` entries, and has zeros after them.
template <typename Kept>
void SoftmaxRows(const Tensor& input, const Tensor& out, float scale, Kept kept) {
  const Index length = Extent(input, -1);
  const Index row_stride = input.ndim() > 1 ? input.stride(-2) : 0;
  rt::VisitFloat(input.dtype(), [&]<typename T>(T) {
    ParallelFor(RowCount(input), 2 * length, [&](Index begin, Index end) {
      LocalMemory memory;
      const Rows<T> inputs(input, memory);
      const Rows<T> outs(out, memory);
      auto* weights = memory.Take<float>(rt::kIsHalf<T> ? length : 0);
      for (Index row = begin; row < end; ++row) {
        const Index count = kept(row);
        const T* x = inputs.Read(row);
        T* y = outs.Target(row);
        if constexpr (std::is_same_v<T, float>) weights = y;
        SoftmaxRow(x, count, scale, weights, y,
                   row + 1 < end && inputs.in_place() ? x + row_stride : x);
        std::fill(y + count, y + length, T(0.0F));
        outs.Commit(row);
      }
    });
  });
}

// Along the last axis, where the one before it is the dense one: rows are transposed in bands.
void SoftmaxColumns(const Tensor& input, const Tensor& out) {
  constexpr Index kBand = 32;
  const Index length = Extent(input, -1);
  const Index rows = Extent(input, -2);
  const Index bands = CeilDiv(rows, kBand);
  const Index stride = RoundUp(length, 32) + 16;
  ParallelFor(RowCount(input) / rows * bands, 2 * kBand * length, [&](Index begin, Index end) {
    LocalMemory memory;
    auto* band = memory.Take<float>(std::min(kBand, rows) * stride);
    for (Index i = begin; i < end; ++i) {
      const Index first = i % bands * kBand;
      const Index height = std::min(kBand, rows - first);
      const auto part = [&](const Tensor& tensor) {
        return Matrix::Of(tensor, rt::OffsetOf(tensor, i / bands, Rank(tensor) - 2))
            .Block(first, 0, height, length);
      };
      WidenMatrix(part(input), band, stride);
      for (float* row = band; row < band + height * stride; row += stride) {
        SoftmaxRow(row, length, 1, row, row, row);
      }
      NarrowMatrix(band, stride, part(out));
    }
  });
}

// For f64, and for a scale that f32 cannot apply.
template <typename T>
void SoftmaxInDoubles(const Tensor& input, const Tensor& out, double scale) {
  using Wide = std::conditional_t<rt::kIsHalf<T>, float, T>;
  const Index length = Extent(input, -1);
  const double sign = scale < 0 ? -1 : 1;
  ParallelFor(RowCount(input), 16 * length, [&](Index begin, Index end) {
    LocalMemory memory;
    const Rows<T> inputs(input, memory);
    const Rows<T> outs(out, memory);
    auto* weights = memory.Take<double>(length);
    for (Index row = begin; row < end; ++row) {
      const T* x = inputs.Read(row);
      for (Index i = 0; i < length; ++i) weights[i] = static_cast<Wide>(x[i]) * sign;
      const double largest = *std::max_element(weights, weights + length);
      long double total = 0;
      for (Index i = 0; i < length; ++i) {
        total += weights[i] = std::exp((weights[i] - largest) * std::abs(scale));
      }
      T* y = outs.Target(row);
      for (Index i = 0; i < length; ++i) {
        y[i] = T(static_cast<Wide>(weights[i] / static_cast<double>(total)));
      }
      outs.Commit(row);
    }
  });
}

void Softmax(const ops::SoftmaxArgs& args, rt::Launch& /*launch*/) {
  const bool converts = args.input.dtype() != args.out.dtype();
  if (converts) CopyTensor(args.input, args.out);
  const Tensor input = rt::MoveToLast(converts ? args.out : args.input, args.dim);
  const Tensor out = rt::MoveToLast(args.out, args.dim);
  if (out.dtype() == DataType::kFloat64) return SoftmaxInDoubles<double>(input, out, 1);
  if (input.ndim() > 1 && input.stride(-1) != 1 && input.stride(-2) == 1) {
    return SoftmaxColumns(input, out);
  }
  SoftmaxRows(input, out, 1, [length = Extent(input, -1)](Index) { return length; });
}

void ScaledSoftmax(const ops::ScaledSoftmaxArgs& args, rt::Launch& /*launch*/) {
  // Under a smaller scale, a distance from the peak that overflows f32 can still have weight.
  constexpr double kLeastScale = 0x1p-100;
  if (std::abs(args.scale) < kLeastScale) {
    return rt::VisitFloat(args.out.dtype(), [&]<typename T>(T) {
      SoftmaxInDoubles<T>(args.input, args.out, args.scale);
    });
  }
  SoftmaxRows(args.input, args.out, static_cast<float>(args.scale),
              [length = Extent(args.input, -1)](Index) { return length; });
}

void CausalSoftmax(const ops::CausalSoftmaxArgs& args, rt::Launch& /*launch*/) {
  const Index queries = Extent(args.input, -2);
  const Index keys = Extent(args.input, -1);
  SoftmaxRows(args.input, args.out, 1,
              [=](Index row) { return std::max<Index>(0, row % queries + keys - queries + 1); });
}

const Registration<Softmax> kSoftmax;
const Registration<ScaledSoftmax> kScaledSoftmax;
const Registration<CausalSoftmax> kCausalSoftmax;

}  // namespace
}  // namespace infini::cpu
