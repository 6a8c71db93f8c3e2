#include "backends/cambricon/operators/arithmetic.h"
#include "backends/cambricon/operators/families.h"
#include "ops/args/abs.h"
#include "ops/args/add.h"
#include "ops/args/gelu.h"
#include "ops/args/mul.h"
#include "ops/args/primitive_less.h"
#include "ops/args/primitive_log.h"
#include "ops/args/primitive_rsqrt.h"
#include "ops/args/primitive_tanh.h"
#include "ops/args/primitive_where.h"
#include "ops/args/relu.h"
#include "ops/args/sigmoid.h"
#include "ops/args/silu.h"
#include "runtime/dtypes.h"

namespace infini::cambricon {
namespace {

void RunAdd(const ops::AddArgs& args, Steps& steps) {
  Add(steps, AsNative(args.input), AsNative(args.other), args.alpha, AsNative(args.out));
}

void RunMul(const ops::MulArgs& args, Steps& steps) {
  Mul(steps, AsNative(args.input), AsNative(args.other), AsNative(args.out));
}

// `out = input < 0 ? replacement(input, 0) : input`.
template <typename Args, typename Replacement>
void ReplaceNegatives(const Args& args, Steps& steps, const Replacement& replacement) {
  if (ops::vendor::IsUnsigned(args.input.dtype())) return steps.Copy(args.input, args.out);
  const DataType dtype = Widened(args.input.dtype());
  const Tensor x = steps.DenseApart(steps.Dense(args.input, dtype), args.out);
  const Tensor zero = Reshape(steps.Constant(0, dtype), {});
  const Tensor is_negative = Less(steps, x, zero, steps.Temp(x.shape(), DataType::kBool));
  Where(steps, is_negative, replacement(x, zero), x, args.out);
}

void RunAbs(const ops::AbsArgs& args, Steps& steps) {
  if (rt::IsFloat(args.input.dtype())) {
    Abs(steps, args.input, args.out);
    return;
  }
  ReplaceNegatives(args, steps, [&](const Tensor& x, const Tensor& zero) {
    return Add(steps, zero, x, -1, steps.Temp(x.shape(), x.dtype()));
  });
}

// CNNL's own is for floats alone, and is not known to keep -0.
void RunRelu(const ops::ReluArgs& args, Steps& steps) {
  ReplaceNegatives(args, steps, [](const Tensor& /*x*/, const Tensor& zero) { return zero; });
}

template <typename Args, cnnlActivationMode_t kMode>
void RunActivation(const Args& args, Steps& steps) {
  Activate(steps, kMode, args.input, args.out);
}

void RunGelu(const ops::GeluArgs& args, Steps& steps) {
  Activate(steps, CNNL_ACTIVATION_GELU, args.input, args.out, args.approximate == "tanh");
}

void RunRsqrt(const ops::PrimitiveRsqrtArgs& args, Steps& steps) {
  Rsqrt(steps, args.input, args.out);
}

void RunLog(const ops::PrimitiveLogArgs& args, Steps& steps) { Log(steps, args.input, args.out); }

void RunLess(const ops::PrimitiveLessArgs& args, Steps& steps) {
  Less(steps, args.input, args.other, args.out);
}

void RunWhere(const ops::PrimitiveWhereArgs& args, Steps& steps) {
  Where(steps, args.condition, args.input, args.other, args.out);
}

template <auto kRun>
rt::Kernel OfferWithoutDouble() {
  return Offer<kRun, DeclinesDouble<decltype(ops::vendor::ArgsOf(kRun))>>();
}

}  // namespace

Kernels ElementwiseKernels() {
  return {OfferWithoutDouble<RunAdd>(),
          OfferWithoutDouble<RunMul>(),
          OfferWithoutDouble<RunAbs>(),
          OfferWithoutDouble<RunRelu>(),
          OfferWithoutDouble<RunActivation<ops::SigmoidArgs, CNNL_ACTIVATION_SIGMOID>>(),
          OfferWithoutDouble<RunActivation<ops::SiluArgs, CNNL_ACTIVATION_SILU>>(),
          OfferWithoutDouble<RunGelu>(),
          Offer<RunActivation<ops::PrimitiveTanhArgs, CNNL_ACTIVATION_TANH>>(),
          Offer<RunRsqrt>(),
          Offer<RunLog>(),
          Offer<RunLess>(),
          Offer<RunWhere>()};
}

}  // namespace infini::cambricon
