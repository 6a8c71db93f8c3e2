#include <aclnnop/aclnn_abs.h>
#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_gelu_v2.h>
#include <aclnnop/aclnn_log.h>
#include <aclnnop/aclnn_lt_tensor.h>
#include <aclnnop/aclnn_mul.h>
#include <aclnnop/aclnn_relu.h>
#include <aclnnop/aclnn_rsqrt.h>
#include <aclnnop/aclnn_s_where.h>
#include <aclnnop/aclnn_sigmoid.h>
#include <aclnnop/aclnn_silu.h>
#include <aclnnop/aclnn_tanh.h>

#include <array>
#include <tuple>

#include "backends/ascend/operators/families.h"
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
#include "ops/vendor/kernels.h"
#include "runtime/dtypes.h"

namespace infini::ascend {
namespace {

// One call whose arguments are the inputs, `extras` and the result.
template <typename Plan, std::size_t kCount, typename... Extras>
void Apply(Steps& steps, const Phases<Plan>& phases, const std::array<Tensor, kCount>& inputs,
           const Tensor& out, const Extras&... extras) {
  // The inputs' dtype, except for a comparison's result.
  const DataType dtype = out.dtype() == DataType::kBool ? out.dtype() : inputs.back().dtype();
  ops::vendor::Map(steps, inputs, out, dtype, [&](const auto& prepared, const Tensor& y) {
    std::apply([&](const auto&... x) { steps.Run(phases, x..., extras..., Out{y}); }, prepared);
  });
}

// aclnn may round `alpha * other` to a 16-bit dtype, and an integer `alpha` to a float.
void Add(const ops::AddArgs& args, Steps& steps) {
  Tensor input = AsSigned(args.input);
  Tensor other = AsSigned(args.other);
  Scalar alpha = 1;
  if (args.alpha.real() != 1 && rt::IsFloat(input.dtype())) {
    input = steps.Dense(input, DataType::kFloat32);
    other = steps.Dense(other, DataType::kFloat32);
    alpha = args.alpha;
  } else if (args.alpha.real() != 1) {
    const Tensor scaled = steps.Temp(other.shape(), other.dtype());
    Apply(steps, ACLNN(Mul), std::array{other, steps.Constant(args.alpha, other.dtype())},
          other.ndim() == 0 ? Reshape(scaled, {1}) : scaled);
    other = scaled;
  }
  Apply(steps, ACLNN(Add), std::array{input, other}, AsSigned(args.out),
        ScalarFor{input.dtype(), alpha});
}

void Mul(const ops::MulArgs& args, Steps& steps) {
  Apply(steps, ACLNN(Mul), std::array{AsSigned(args.input), AsSigned(args.other)},
        AsSigned(args.out));
}

void Abs(const ops::AbsArgs& args, Steps& steps) {
  if (ops::vendor::IsUnsigned(args.input.dtype())) return steps.Copy(args.input, args.out);
  Apply(steps, ACLNN(Abs), std::array{args.input}, args.out);
}

void Relu(const ops::ReluArgs& args, Steps& steps) {
  const DataType dtype = args.input.dtype();
  if (ops::vendor::IsUnsigned(dtype)) return steps.Copy(args.input, args.out);
  const Tensor input =
      dtype == DataType::kInt16 ? steps.Dense(args.input, DataType::kInt32) : args.input;
  Apply(steps, ACLNN(Relu), std::array{input}, args.out);
}

void Sigmoid(const ops::SigmoidArgs& args, Steps& steps) {
  Apply(steps, ACLNN(Sigmoid), std::array{args.input}, args.out);
}

void Silu(const ops::SiluArgs& args, Steps& steps) {
  Apply(steps, ACLNN(Silu), std::array{args.input}, args.out);
}

void Gelu(const ops::GeluArgs& args, Steps& steps) {
  Apply(steps, ACLNN(GeluV2), std::array{args.input}, args.out, args.approximate == "tanh" ? 1 : 0);
}

void Rsqrt(const ops::PrimitiveRsqrtArgs& args, Steps& steps) {
  Apply(steps, ACLNN(Rsqrt), std::array{args.input}, args.out);
}

void Log(const ops::PrimitiveLogArgs& args, Steps& steps) {
  Apply(steps, ACLNN(Log), std::array{args.input}, args.out);
}

void Tanh(const ops::PrimitiveTanhArgs& args, Steps& steps) {
  Apply(steps, ACLNN(Tanh), std::array{args.input}, args.out);
}

void Less(const ops::PrimitiveLessArgs& args, Steps& steps) {
  Apply(steps, ACLNN(LtTensor), std::array{args.input, args.other}, args.out);
}

void Where(const ops::PrimitiveWhereArgs& args, Steps& steps) {
  Apply(steps, ACLNN(SWhere), std::array{args.condition, args.input, args.other}, args.out);
}

}  // namespace

Kernels ElementwiseKernels() {
  constexpr DataType kDouble = DataType::kFloat64;
  return {Offer<Add>(),
          Offer<Mul>(),
          Offer<Abs>(),
          Offer<Relu, DeclinesDtypes<ops::ReluArgs, kDouble>>(),
          Offer<Sigmoid>(),
          Offer<Silu, DeclinesDtypes<ops::SiluArgs, kDouble>>(),
          Offer<Gelu, DeclinesDtypes<ops::GeluArgs, kDouble>>(),
          Offer<Rsqrt>(),
          Offer<Log>(),
          Offer<Tanh>(),
          Offer<Less>(),
          Offer<Where>()};
}

}  // namespace infini::ascend
