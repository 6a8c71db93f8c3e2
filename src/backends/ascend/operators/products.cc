#include "backends/ascend/operators/products.h"

#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_addmm.h>
#include <aclnnop/aclnn_matmul.h>
#include <aclnnop/aclnn_mul.h>

#include "backends/ascend/operators/families.h"
#include "ops/args/packed_embedding.h"
#include "ops/args/packed_linear.h"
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

// Unless all have one dtype, aclnn would round some of them.
DataType CommonDtype(const Tensor& input, const std::optional<Tensor>& bias, const Tensor& out) {
  const bool agree = input.dtype() == out.dtype() && (!bias || bias->dtype() == out.dtype());
  return agree ? out.dtype() : DataType::kFloat32;
}

Tensor MatrixOf(const Tensor& packed, std::string_view format) {
  const DataType dtype = FloatsIn(format).value();
  return {packed.data(),
          {packed.size(0), packed.size(1) / rt::ElementSize(dtype)},
          dtype,
          packed.device()};
}

void PackedLinear(const ops::PackedLinearArgs& args, Steps& steps) {
  if (args.input.size(1) == 0) {
    return args.bias ? steps.Copy(*args.bias, args.out) : steps.Fill(0, args.out);
  }
  const Tensor weight = MatrixOf(args.packed, args.format);
  const DataType common = CommonDtype(args.input, args.bias, args.out);
  if (weight.dtype() == common && args.input.dtype() == common && args.out.dtype() == common) {
    return Linear({args.input, weight, args.bias, args.out}, steps);
  }
  MultiplyByParts(steps, steps.Dense(args.input, DataType::kFloat32), args.bias, args.out,
                  [&](Index first, const Tensor& rows) {
                    steps.Copy(Narrow(weight, 0, first, Extent(rows, 0)), rows);
                  });
}

void PackedEmbedding(const ops::PackedEmbeddingArgs& args, Steps& steps) {
  const Tensor weight = MatrixOf(args.packed, args.format);
  if (weight.numel() == 0) return steps.Fill(0, args.out);
  const Tensor indices = steps.Clamp(args.input, Extent(weight, 0));
  steps.Into(args.out, weight.dtype(),
             [&](const Tensor& out) { steps.GatherInto(weight, indices, out); });
}

template <typename Args>
const char* DeclinesQuantized(const Args& args, const rt::Launch& /*launch*/) {
  return FloatsIn(args.format) ? nullptr : "gives aclnn only weights that are floats";
}

}  // namespace

std::optional<DataType> FloatsIn(std::string_view format) {
  for (const DataType dtype : {DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16}) {
    if (format == rt::StringFromDataType(dtype)) return dtype;
  }
  return std::nullopt;
}

void MultiplyByParts(Steps& steps, const Tensor& input, const std::optional<Tensor>& bias,
                     const Tensor& out, const std::function<void(Index, const Tensor&)>& write) {
  constexpr Index kPartBytes = Index{64} << 20;
  const DataType dtype = CommonDtype(input, bias, out);
  const Tensor x = input.dtype() == dtype ? input : steps.Dense(input, dtype);
  const Index width = Extent(out, 1);
  const Index row_bytes = Extent(x, 1) * static_cast<Index>(x.element_size());
  const Index step = std::clamp<Index>(kPartBytes / row_bytes, 1, width);
  const Tensor room = steps.Temp(Tensor::Shape(Integers{step, Extent(x, 1)}), dtype);
  const bool is_direct = step == width && out.dtype() == dtype;
  const Tensor sums = is_direct ? out : steps.Temp({out.size(0), room.size(0)}, dtype);
  for (Index first = 0; first < width; first += step) {
    const Index count = std::min(step, width - first);
    const Tensor rows = Narrow(room, 0, 0, count);
    const Tensor part = is_direct ? out : Reshape(sums, {Extent(out, 0), count});
    write(first, rows);
    Linear({x, rows, bias ? std::optional(Narrow(*bias, 0, first, count)) : std::nullopt, part},
           steps);
    steps.Copy(part, Narrow(out, 1, first, count));
  }
}

Kernels ProductKernels() {
  return {Offer<Matmul>(), Offer<Gemm>(), Offer<Linear, ops::vendor::DeclinesLinear>(),
          Offer<PackedLinear, DeclinesQuantized<ops::PackedLinearArgs>>(),
          Offer<PackedEmbedding, DeclinesQuantized<ops::PackedEmbeddingArgs>>()};
}

}  // namespace infini::ascend
