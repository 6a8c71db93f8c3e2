#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_renorm.h>
#include <aclnnop/aclnn_tril.h>
#include <aclnnop/aclnn_triu.h>

#include "backends/ascend/operators/families.h"
#include "ops/args/primitive_index_copy.h"
#include "ops/args/tril.h"
#include "ops/args/triu.h"
#include "ops/vendor/kernels.h"

namespace infini::ascend {
namespace {

namespace vendor = ops::vendor;

template <typename Args, typename Plan>
void Triangle(const Args& args, Steps& steps, const Phases<Plan>& phases) {
  vendor::Triangle(args, steps, [&](const Tensor& x, Index diagonal, const Tensor& y) {
    steps.Run(phases, AsSigned(x), diagonal, Out{AsSigned(y)});
  });
}

void Tril(const ops::TrilArgs& args, Steps& steps) { Triangle(args, steps, ACLNN(Tril)); }

void Triu(const ops::TriuArgs& args, Steps& steps) { Triangle(args, steps, ACLNN(Triu)); }

// `aclnnEmbedding` is a gather, and as little proof against a bad index.
void Embedding(const ops::EmbeddingArgs& args, Steps& steps) {
  constexpr DataType kFloat = DataType::kFloat32;
  const auto limit = [&](const Tensor& rows, double max_norm) {
    Tensor limited = steps.Temp(rows.shape(), kFloat);
    steps.Run(ACLNN(Renorm), rows, ScalarFor{kFloat, args.norm_type}, 0,
              ScalarFor{kFloat, max_norm}, Out{limited});
    return limited;
  };
  const auto scatter = [&](const Tensor& rows, const Tensor& indices, const Tensor& table) {
    steps.Run(ACLNN(InplaceIndexCopy), Out{table}, 0, indices, rows);
  };
  vendor::Embedding(args, steps, limit, scatter);
}

void IndexCopy(const ops::PrimitiveIndexCopyArgs& args, Steps& steps) {
  if (args.input.numel() == 0) return;
  steps.Run(ACLNN(InplaceIndexCopy), Out{args.out}, 0, args.index, args.input);
}

}  // namespace

Kernels MovementKernels() {
  return {Offer<vendor::Cast>(), Offer<vendor::Copy>(),
          Offer<vendor::Cat>(),  Offer<vendor::Fill>(),
          Offer<Tril>(),         Offer<Triu>(),
          Offer<Embedding>(),    Offer<vendor::IndexSelect>(),
          Offer<IndexCopy>()};
}

}  // namespace infini::ascend
