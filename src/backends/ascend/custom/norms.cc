#include <aclrtlaunch_infini_fused_add_rms_norm.h>
#include <aclrtlaunch_infini_rms_norm.h>

#include "backends/ascend/custom/launch.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/rms_norm.h"

namespace infini::ascend {
namespace {

const char* Obstacle(const Tensor& input, const Tensor& other,
                     const std::optional<Tensor>& weight) {
  if (!HasDenseRows(input) || !HasDenseRows(other) || (weight && !HasDenseRows(*weight))) {
    return "needs a dense last axis";
  }
  return rt::AsMatrix(input) && rt::AsMatrix(other) ? nullptr : "needs evenly spaced rows";
}

// `other` is the output or the residual.
template <typename Function>
void Normalize(const Launcher<Function>& launcher, const Tensor& input, const Tensor& other,
               const std::optional<Tensor>& weight, double eps, const rt::Launch& launch) {
  const Tensor matrix = rt::AsMatrix(input).value();
  const Index rows = Extent(matrix, 0);
  const Index length = Extent(matrix, 1);
  Start(launcher, launch, rows, input.data(), other.data(), DataOf(weight), matrix.stride(0),
        rt::AsMatrix(other).value().stride(0), rows, length, ElementTypeOf(input.dtype()),
        ElementTypeOf((weight ? *weight : input).dtype()), 1.0F / static_cast<float>(length),
        static_cast<float>(eps));
}

const char* DeclinesRmsNorm(const ops::RmsNormArgs& args, const rt::Launch& /*launch*/) {
  return Obstacle(args.input, args.out, args.weight);
}

void RmsNorm(const ops::RmsNormArgs& args, rt::Launch& launch) {
  Normalize(ASCENDC(rms_norm), args.input, args.out, args.weight, args.eps, launch);
}

const char* DeclinesFused(const ops::FusedAddRmsNormArgs& args, const rt::Launch& /*launch*/) {
  return Obstacle(args.input, args.residual, args.weight);
}

void FusedAddRmsNorm(const ops::FusedAddRmsNormArgs& args, rt::Launch& launch) {
  Normalize(ASCENDC(fused_add_rms_norm), args.input, args.residual, args.weight, args.epsilon,
            launch);
}

}  // namespace

Kernels CustomNormKernels() {
  return {ops::MakeKernel<RmsNorm, DeclinesRmsNorm>(),
          ops::MakeKernel<FusedAddRmsNorm, DeclinesFused>()};
}

}  // namespace infini::ascend
