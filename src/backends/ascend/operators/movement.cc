#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_index_select.h>
#include <aclnnop/aclnn_renorm.h>
#include <aclnnop/aclnn_tril.h>
#include <aclnnop/aclnn_triu.h>

#include <algorithm>

#include "backends/ascend/operators/families.h"
#include "ops/args/cast.h"
#include "ops/args/cat.h"
#include "ops/args/copy.h"
#include "ops/args/embedding.h"
#include "ops/args/fill.h"
#include "ops/args/primitive_index_copy.h"
#include "ops/args/primitive_index_select.h"
#include "ops/args/tril.h"
#include "ops/args/triu.h"
#include "runtime/dtypes.h"

namespace infini::ascend {
namespace {

void Cast(const ops::CastArgs& args, Steps& steps) { steps.Copy(args.input, args.out); }

void Copy(const ops::CopyArgs& args, Steps& steps) { steps.Copy(args.src, args.out); }

void Cat(const ops::CatArgs& args, Steps& steps) {
  Index start = 0;
  for (const Tensor& part : args.tensors) {
    if (part.numel() == 0) continue;
    steps.Copy(part, Narrow(args.out, args.dim, start, Extent(part, args.dim)));
    start += Extent(part, args.dim);
  }
}

Scalar ValueOf(const Tensor& on_host) {
  return rt::VisitDataType(on_host.dtype(), [&]<typename T>(T) -> Scalar {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    using Number = std::conditional_t<rt::kIsHalf<T>, float, T>;
    return static_cast<Number>(*static_cast<const Stored*>(on_host.data()));
  });
}

void Fill(const ops::FillArgs& args, Steps& steps) {
  if (!args.value_tensor) return steps.Fill(args.value, args.out);
  const Tensor& value = *args.value_tensor;
  if (value.device().type() != rt::Device::Type::kCpu) return steps.Copy(value, args.out);
  steps.Copy(Reshape(steps.Constant(ValueOf(value), value.dtype()), {}), args.out);
}

template <typename Args, typename Plan>
void Triangle(const Args& args, Steps& steps, const Phases<Plan>& phases) {
  const Index rows = Extent(args.input, -2);
  const Index columns = Extent(args.input, -1);
  const auto matrices = [&](const Tensor& dense) {
    return Reshape(AsSigned(dense), {Count(dense) / (rows * columns), rows, columns});
  };
  const Tensor input = matrices(steps.DenseApart(args.input, args.out));
  steps.Into(args.out, [&](const Tensor& out) {
    steps.Run(phases, input, std::clamp(args.diagonal, -rows, columns), Out{matrices(out)});
  });
}

void Tril(const ops::TrilArgs& args, Steps& steps) { Triangle(args, steps, ACLNN(Tril)); }

void Triu(const ops::TriuArgs& args, Steps& steps) { Triangle(args, steps, ACLNN(Triu)); }

// Rescales the rows at `indices`. Where one repeats, each of its copies writes the same values.
void LimitNorms(const ops::EmbeddingArgs& args, double limit, const Tensor& indices, Steps& steps) {
  constexpr DataType kFloat = DataType::kFloat32;
  const Tensor weight = steps.Dense(args.weight);
  const Tensor rows = steps.Dense(steps.Gather(weight, indices), kFloat);
  const Tensor limited = steps.Temp(rows.shape(), kFloat);
  steps.Run(ACLNN(Renorm), rows, ScalarFor{kFloat, args.norm_type}, 0, ScalarFor{kFloat, limit},
            Out{limited});
  steps.Run(ACLNN(InplaceIndexCopy), Out{weight}, 0, indices, steps.Dense(limited, weight.dtype()));
  steps.Copy(weight, args.weight);
}

// `aclnnEmbedding` is this gather, and as little proof against a bad index.
void Embedding(const ops::EmbeddingArgs& args, Steps& steps) {
  if (args.out.numel() == 0) return;
  if (args.weight.numel() == 0) return steps.Fill(0, args.out);
  const Tensor indices = steps.Clamp(args.input, Extent(args.weight, 0));
  if (args.max_norm) LimitNorms(args, *args.max_norm, indices, steps);
  steps.Into(args.out, [&](const Tensor& out) {
    steps.Run(ACLNN(IndexSelect), steps.Readable(args.weight), 0, indices, Out{AsRows(out)});
  });
}

void IndexSelect(const ops::PrimitiveIndexSelectArgs& args, Steps& steps) {
  steps.Run(ACLNN(IndexSelect), steps.Readable(args.input), 0, args.index, Out{args.out});
}

void IndexCopy(const ops::PrimitiveIndexCopyArgs& args, Steps& steps) {
  if (args.input.numel() == 0) return;
  steps.Run(ACLNN(InplaceIndexCopy), Out{args.out}, 0, args.index, args.input);
}

}  // namespace

Kernels MovementKernels() {
  return {Offer<Cast>(), Offer<Copy>(),      Offer<Cat>(),         Offer<Fill>(),     Offer<Tril>(),
          Offer<Triu>(), Offer<Embedding>(), Offer<IndexSelect>(), Offer<IndexCopy>()};
}

}  // namespace infini::ascend
