#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_addmm.h>
#include <aclnnop/aclnn_matmul.h>
#include <aclnnop/aclnn_mul.h>

#include "backends/ascend/operators/families.h"
#include "ops/vendor/kernels.h"

namespace infini::ascend {
namespace {

using ops::vendor::Product;
using ops::vendor::ProductOf;

// The `cubeMathType` that lowers no operand's precision.
constexpr std::int8_t kKeepDtype = 0;
constexpr std::size_t kLargestProductRank = 6;

void Multiply(Steps& steps, const Product& product) {
  const Tensor& a = product.a;
  const Tensor& out = product.out;
  if (a.size(-1) == 0) return steps.Fill(0, out);
  if (out.ndim() <= kLargestProductRank) {
    return steps.Into(out, [&](const Tensor& dense) {
      steps.Run(ACLNN(Matmul), steps.Readable(a), steps.Readable(product.b), Out{dense},
                kKeepDtype);
    });
  }
  for (Index i = 0; i < Extent(out, 0); ++i) Multiply(steps, EntryOf(product, i));
}

void Matmul(const ops::MatmulArgs& args, Steps& steps) { Multiply(steps, ProductOf(args)); }

void Gemm(const ops::GemmArgs& args, Steps& steps) {
  const Product product = ProductOf(args);
  const bool adds = args.c && args.beta != 0;
  if (args.alpha == 1 && !adds) return Multiply(steps, product);

  // In f32, since aclnn would round a 16-bit product before it scales and adds.
  constexpr DataType kFloat = DataType::kFloat32;
  const Tensor sum = steps.Temp(args.y.shape(), kFloat);
  Multiply(steps, {steps.Dense(product.a, kFloat), steps.Dense(product.b, kFloat), sum});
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
    if (!args.bias) return Multiply(steps, {x, weight, AsRows(out)});
    const ScalarFor one{dtype, 1};
    steps.Run(ACLNN(Addmm), steps.Dense(*args.bias, dtype), x, weight, one, one, Out{AsRows(out)},
              kKeepDtype);
  });
}

}  // namespace

Kernels ProductKernels() {
  return {Offer<Matmul>(), Offer<Gemm>(), Offer<Linear, ops::vendor::DeclinesLinear>()};
}

}  // namespace infini::ascend
