// The operators that are matrix products, reduced to a batch of `Product`s.

#include "ops/args/matmul.h"

#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/gemm.h"
#include "ops/args/linear.h"

namespace infini::cpu {
namespace {

Tensor ExpandBatch(const Tensor& matrices, const Tensor& out) {
  Tensor::Shape shape = out.shape();
  shape[shape.size() - 2] = matrices.size(-2);
  shape.back() = matrices.size(-1);
  return rt::Expand(matrices, shape);
}

// `out = alpha * x @ y.T + beta * addend`. All but the last two axes broadcast to those of `out`.
void MultiplyBatch(const Tensor& x, const Tensor& y, const Tensor& out,
                   const std::optional<Tensor>& addend, float alpha = 1, float beta = 1) {
  const Index batch_axes = Rank(out) - 2;
  const Tensor xs = ExpandBatch(x, out);
  const Tensor ys = ExpandBatch(y, out);
  const auto addends = addend ? std::optional(rt::Expand(*addend, out.shape())) : std::nullopt;
  const auto multiply = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto matrix = [&](const Tensor& batch) {
        if (batch.numel() != 0) return Matrix::Of(batch, rt::OffsetOf(batch, i, batch_axes));
        // With no depth there may be no memory, and a null pointer must not be offset.
        Matrix empty = Matrix::Of(batch);
        empty.row_stride = 0;
        return empty;
      };
      Multiply({matrix(xs), matrix(ys), matrix(out),
                addends ? std::optional(matrix(*addends)) : std::nullopt, alpha, beta});
    }
  };
  const Index outputs = Extent(out, -2) * Extent(out, -1);
  const Index batch = Count(out) / outputs;
  // Threads take whole products where there are enough, or each is too small to share.
  const Index cost = outputs * std::min<Index>(Extent(x, -1) / 8 + 1, 1 << 16);
  if (batch >= 4 * ThreadCount() || cost < (1 << 16)) return ParallelFor(batch, cost, multiply);
  multiply(0, batch);
}

// The same where every matrix of `x [..., K]` meets one `y [N, K]`: one product reads `y` once.
void MultiplyRows(const Tensor& x, const Tensor& y, const Tensor& out,
                  const std::optional<Tensor>& bias, rt::Launch& launch) {
  const auto dense = [&](const Tensor& like) {
    return Tensor(launch.ScratchBytes(like.numel(), like.element_size()), like.shape(),
                  like.dtype());
  };
  const std::optional<Tensor> x_rows = rt::AsMatrix(x);
  const std::optional<Tensor> out_rows = rt::AsMatrix(out);
  if (x_rows && out_rows) return MultiplyBatch(*x_rows, y, *out_rows, bias);
  if (!x_rows) {
    const Tensor gathered = dense(x);
    CopyTensor(x, gathered);
    return MultiplyRows(gathered, y, out, bias, launch);
  }
  const Tensor result = dense(out);
  MultiplyRows(x, y, result, bias, launch);
  CopyTensor(result, out);
}

void Gemm(const ops::GemmArgs& args, rt::Launch& /*launch*/) {
  MultiplyBatch(args.trans_a != 0 ? rt::Transpose(args.a, -2, -1) : args.a,
                args.trans_b != 0 ? args.b : rt::Transpose(args.b, -2, -1), args.y,
                args.beta != 0 ? args.c : std::nullopt, static_cast<float>(args.alpha),
                static_cast<float>(args.beta));
}

void Linear(const ops::LinearArgs& args, rt::Launch& launch) {
  MultiplyRows(args.input, args.weight, args.out, args.bias, launch);
}

void Matmul(const ops::MatmulArgs& args, rt::Launch& launch) {
  const bool has_columns = args.other.ndim() > 1;
  const Tensor y = has_columns ? rt::Transpose(args.other, -2, -1) : rt::Unsqueeze(args.other, 0);
  const Tensor out = has_columns ? args.out : rt::Unsqueeze(args.out, -1);
  if (y.ndim() == 2) return MultiplyRows(args.input, y, out, std::nullopt, launch);
  if (args.input.ndim() > 1) return MultiplyBatch(args.input, y, out, std::nullopt);
  MultiplyBatch(rt::Unsqueeze(args.input, 0), y, rt::Unsqueeze(out, -2), std::nullopt);
}

const Registration<Gemm> kGemm;
const Registration<Linear> kLinear;
const Registration<Matmul> kMatmul;

}  // namespace
}  // namespace infini::cpu
