// `moe_wna16_gemm`, with its routes read on the host: a product for each run of one expert's.

#include "ops/args/moe_wna16_gemm.h"

#include <vector>

#include "ops/compositions/forms.h"
#include "ops/compositions/plain_rows.h"
#include "ops/routes.h"

namespace infini::ops::compose {
namespace {

// Of a matrix of bytes, f32 with the fields of each byte side by side.
Tensor Spread(Composer& c, const Tensor& bytes, int bits) {
  const Tensor fields = FieldsOf(c, Reshape(c.Float(bytes), {Count(bytes), 1}), bits);
  return Reshape(fields, {Extent(bytes, 0), Extent(bytes, 1) * 8 / bits});
}

// f32 `[routes, N]`.
Tensor Multiply(Composer& c, const MoeWna16GemmArgs& args, Index expert, const Tensor& x) {
  constexpr Index kCopies = 12;
  const auto bits = static_cast<int>(args.bit);
  const Index depth = Extent(x, 1);
  const Index groups = Extent(args.b_scales, 2);
  const Tensor zeros =
      args.b_qzeros
          ? Transpose(Spread(c, Transpose(Select(*args.b_qzeros, 0, expert), 0, 1), bits), 0, 1)
          : c.Constant(1 << (bits - 1));
  Tensor products = c.Temp({x.size(0), args.output.size(2)});
  ForEachChunk(c, Extent(products, 1), kCopies * depth, [&](Index first, Index count) {
    const auto part = [&](const Tensor& all) { return Narrow(all, 0, first, count); };
    const Tensor codes = Reshape(Spread(c, part(Select(args.b_qweight, 0, expert)), bits),
                                 {count, groups, depth / groups});
    const Tensor weights = c.Mul(c.Sub(codes, args.b_qzeros ? Unsqueeze(part(zeros), 2) : zeros),
                                 Unsqueeze(c.Float(part(Select(args.b_scales, 0, expert))), 2));
    c.Store(c.Matmul(x, Transpose(Reshape(weights, {count, depth}), 0, 1)),
            Narrow(products, 1, first, count));
  });
  return products;
}

void MoeWna16Gemm(const MoeWna16GemmArgs& args, Composer& c) {
  const std::vector<ExpertRoutes> runs =
      RoutesByExpert(args, c.OnHost(args.sorted_token_ids), c.OnHost(args.expert_ids),
                     c.OnHost(args.num_tokens_post_pad));
  const Tensor output = c.Temp(args.output.shape(), args.output.dtype());
  c.Store(args.output, output);
  const Tensor input = c.Float(args.input);
  for (const ExpertRoutes& run : runs) {
    const Composer::Scope scope(c);
    const auto on_device = [&](Index divisor) {
      std::vector<float> values;
      values.reserve(run.routes.size());
      for (const Index route : run.routes) {
        const Index quotient = route / divisor;
        values.push_back(static_cast<float>(quotient));
      }
      return c.Convert(c.Upload(values), DataType::kInt32);
    };
    const Tensor places = on_device(1);
    Tensor products = Multiply(c, args, run.expert, c.Gather(input, on_device(args.top_k)));
    if (const std::optional<Tensor>& factors = args.topk_weights) {
      products =
          c.Mul(products, c.Gather(Reshape(c.Dense(*factors), {Count(*factors), 1}), places));
    }
    c.Scatter(c.Convert(products, output.dtype()), places, AsRows(output));
  }
  c.Store(output, args.output);
}

const char* Declines(const MoeWna16GemmArgs& args, const rt::Launch& launch) {
  if (Extent(args.input, 0) * args.top_k > Index{1} << 24) return "takes at most 2^24 routes";
  return DeclinesCapture(launch);
}

}  // namespace

std::vector<Form> MoeWna16GemmForms() {
  return {MakeForm<MoeWna16Gemm, kDequantizing | kMatmul | kIndexCopy, Declines>()};
}

}  // namespace infini::ops::compose
