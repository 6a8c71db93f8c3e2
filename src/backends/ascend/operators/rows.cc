// The operators that work along one axis: norms, gating, softmax, reductions and sorting.

#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_amax.h>
#include <aclnnop/aclnn_argmax.h>
#include <aclnnop/aclnn_cumsum.h>
#include <aclnnop/aclnn_reduce_sum.h>
#include <aclnnop/aclnn_rms_norm.h>
#include <aclnnop/aclnn_softmax.h>
#include <aclnnop/aclnn_sort.h>
#include <aclnnop/aclnn_swi_glu.h>

#ifdef INFINI_ASCEND_INPLACE_ADD_RMS_NORM
#include <aclnnop/aclnn_inplace_add_rms_norm.h>
#endif

#include "backends/ascend/operators/families.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/primitive_cumsum.h"
#include "ops/args/primitive_max.h"
#include "ops/args/primitive_sort.h"
#include "ops/args/primitive_sum.h"
#include "ops/args/rms_norm.h"
#include "ops/args/silu_and_mul.h"
#include "ops/vendor/kernels.h"

namespace infini::ascend {
namespace {

// The default slot is for the AscendC kernels.
constexpr std::size_t kNormSlot = 1;
// Of the matrices that `AsRows` makes.
constexpr Index kColumns = 1;

// Dense, in a dtype that aclnn takes beside `x`.
Tensor Gamma(Steps& steps, const Tensor& x, const std::optional<Tensor>& weight) {
  if (weight) {
    return steps.Dense(*weight, weight->dtype() == x.dtype() ? x.dtype() : DataType::kFloat32);
  }
  Tensor ones = steps.Temp({x.size(-1)}, x.dtype());
  steps.Fill(1, ones);
  return ones;
}

void Normalize(Steps& steps, const Tensor& rows, const Tensor& gamma, double eps,
               const Tensor& out) {
  const Tensor scales = steps.Temp({rows.size(0), 1}, DataType::kFloat32);
  steps.Into(out, [&](const Tensor& dense) {
    steps.Run(ACLNN(RmsNorm), rows, gamma, eps, Out{AsRows(dense)}, Out{scales});
  });
}

void RmsNorm(const ops::RmsNormArgs& args, Steps& steps) {
  const Tensor rows = AsRows(steps.DenseApart(args.input, args.out));
  Normalize(steps, rows, Gamma(steps, rows, args.weight), args.eps, args.out);
}

void FusedAddRmsNorm(const ops::FusedAddRmsNormArgs& args, Steps& steps) {
  const Tensor gamma = Gamma(steps, args.input, args.weight);
  const Tensor residual = steps.Dense(args.residual);
  const Tensor sum = AsRows(residual);
  const Tensor input = steps.Dense(args.input);
#ifdef INFINI_ASCEND_INPLACE_ADD_RMS_NORM
  if (gamma.dtype() == input.dtype()) {
    const Tensor scales = steps.Temp({sum.size(0), 1}, DataType::kFloat32);
    steps.Run(ACLNN(InplaceAddRmsNorm), Out{AsRows(input)}, Out{sum}, gamma, args.epsilon,
              Out{scales});
    steps.Copy(input, args.input);
    return steps.Copy(residual, args.residual);
  }
#endif
  steps.Run(ACLNN(Add), sum, AsRows(input), ScalarFor{sum.dtype(), 1}, Out{sum});
  Normalize(steps, sum, gamma, args.epsilon, args.input);
  steps.Copy(residual, args.residual);
}

void SiluAndMul(const ops::SiluAndMulArgs& args, Steps& steps) {
  const Tensor rows = AsRows(steps.Dense(args.input));
  steps.Into(args.out, [&](const Tensor& out) {
    steps.Run(ACLNN(SwiGlu), rows, kColumns, Out{AsRows(out)});
  });
}

void Softmax(const ops::SoftmaxArgs& args, Steps& steps) {
  ops::vendor::Softmax(args, steps, [&](const Tensor& x, const Tensor& y) {
    steps.Run(ACLNN(Softmax), x, kColumns, Out{y});
  });
}

void Argmax(const ops::ArgmaxArgs& args, Steps& steps) {
  ops::vendor::Argmax(args, steps, args.input.dtype(), [&](const Tensor& x, const Tensor& y) {
    steps.Run(ACLNN(ArgMax), x, kColumns, false, Out{y});
  });
}

void Sum(const ops::PrimitiveSumArgs& args, Steps& steps) {
  steps.Run(ACLNN(ReduceSum), AsRows(args.input), Integers{kColumns}, true, ACL_FLOAT,
            Out{AsRows(args.out)});
}

void Max(const ops::PrimitiveMaxArgs& args, Steps& steps) {
  steps.Run(ACLNN(Amax), AsRows(args.input), Integers{kColumns}, true, Out{AsRows(args.out)});
}

void Cumsum(const ops::PrimitiveCumsumArgs& args, Steps& steps) {
  const aclDataType type = args.input.dtype() == DataType::kInt32 ? ACL_INT32 : ACL_FLOAT;
  steps.Run(ACLNN(Cumsum), AsRows(args.input), kColumns, type, Out{AsRows(args.out)});
}

void Sort(const ops::PrimitiveSortArgs& args, Steps& steps) {
  steps.Run(ACLNN(Sort), AsRows(args.input), /*stable=*/true, kColumns, /*descending=*/true,
            Out{AsRows(args.out)}, Out{AsRows(args.indices)});
}

}  // namespace

Kernels RowKernels() {
  using enum DataType;
  return {Offer<RmsNorm>(kNormSlot),
          Offer<FusedAddRmsNorm>(kNormSlot),
          Offer<SiluAndMul>(),
          Offer<Softmax>(),
          Offer<Argmax, DeclinesDtypes<ops::ArgmaxArgs, kUInt16, kUInt32, kUInt64, kBool>>(),
          Offer<Sum>(),
          Offer<Max>(),
          Offer<Cumsum>(),
          Offer<Sort>()};
}

}  // namespace infini::ascend
