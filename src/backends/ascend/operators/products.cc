#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_addmm.h>
#include <aclnnop/aclnn_matmul.h>
#include <aclnnop/aclnn_mul.h>

#include "backends/ascend/operators/families.h"
#include "ops/args/gemm.h"
#include "ops/args/linear.h"
#include "ops/args/matmul.h"

namespace infini::ascend {
namespace {

// The `cubeMathType` that lowers no operand's precision.
constexpr std::int8_t kKeepDtype = 0;
constexpr std::size_t kLargestProductRank = 6;

// All have 2 axes or more, and the leading ones of `a` and `b` broadcast to those of `out`.
void Multiply(Steps& steps, const Tensor& a, const Tensor& b, const Tensor& out) {
  if (a.size(-1) == 0) return steps.Fill(0, out);
  if (out.ndim() <= kLargestProductRank) {
    return steps.Into(out, [&](const Tensor& dense) {
      steps.Run(ACLNN(Matmul), steps.Readable(a), steps.Readable(b), Out{dense}, kKeepDtype);
    });
  }
  for (Index i = 0; i < Extent(out, 0); ++i) {
    const auto entry = [&](const Tensor& x) {
      return x.ndim() < out.ndim() ? x : x[x.size(0) == 1 ? 0 : i];
    };
    Multiply(steps, entry(a), entry(b), out[i]);
  }
}

void Matmul(const ops::MatmulArgs& args, Steps& steps) {
  Tensor a = args.input;
  Tensor b = args.other;
  Tensor out = args.out;
  if (b.ndim() == 1) {
    b = rt::Unsqueeze(b, -1);
    out = rt::Unsqueeze(out, -1);
  }
  if (a.ndim() == 1) {
    a = rt::Unsqueeze(a, 0);
    out = rt::Unsqueeze(out, -2);
  }
  Multiply(steps, a, b, out);
}

void Gemm(const ops::GemmArgs& args, Steps& steps) {
  const Tensor a = args.trans_a != 0 ? rt::Transpose(args.a, -1, -2) : args.a;
  const Tensor b = args.trans_b != 0 ? rt::Transpose(args.b, -1, -2) : args.b;
  const bool adds = args.c && args.beta != 0;
  if (args.alpha == 1 && !adds) return Multiply(steps, a, b, args.y);

  // In f32, since aclnn would round a 16-bit product before it scales and adds.
  constexpr DataType kFloat = DataType::kFloat32;
  const Tensor sum = steps.Temp(args.y.shape(), kFloat);
  Multiply(steps, steps.Dense(a, kFloat), steps.Dense(b, kFloat), sum);
  if (args.alpha != 1) steps.Run(ACLNN(Muls), sum, ScalarFor{kFloat, args.alpha}, Out{sum});
  if (args.c && adds) {
    steps.Run(ACLNN(Add), sum, steps.Dense(*args.c, kFloat), ScalarFor{kFloat, args.beta},
              Out{sum});
  }
  steps.Copy(sum, args.y);
}

void Linear(const ops::LinearArgs& args, Steps& steps) {
  const DataType dtype = args.input.dtype();
  const std::optional<Tensor> rows = rt::AsMatrix(args.input);
  const Tensor x = rows && IsDescribable(*rows) ? *rows : AsRows(steps.Dense(args.input));
  const Tensor weight = steps.Readable(args.weight).T();
  steps.Into(args.out, [&](const Tensor& out) {
    if (!args.bias) return Multiply(steps, x, weight, AsRows(out));
    const ScalarFor one{dtype, 1};
    steps.Run(ACLNN(Addmm), steps.Dense(*args.bias, dtype), x, weight, one, one, Out{AsRows(out)},
              kKeepDtype);
  });
}

const char* DeclinesLinear(const ops::LinearArgs& args, const rt::Launch& /*launch*/) {
  if (args.weight.dtype() != args.input.dtype()) return "takes a weight of the input's dtype only";
  return args.input.size(-1) == 0 ? "takes no input without features" : nullptr;
}

}  // namespace

Kernels ProductKernels() {
  return {Offer<Matmul>(), Offer<Gemm>(), Offer<Linear, DeclinesLinear>()};
}

}  // namespace infini::ascend
