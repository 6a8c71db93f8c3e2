// Matrix products. CNNL is asked for an algorithm at each call, as torch_mlu asks it, so there are
// no plans to keep. It often names none, and then chooses by itself, without a workspace.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "backends/cambricon/operators/families.h"
#include "ops/vendor/kernels.h"

namespace infini::cambricon {
namespace {

using ops::vendor::Canonical;
using ops::vendor::Product;

// Of `out = alpha * a @ b + beta * out`.
struct Scales {
  float alpha = 1;
  float beta = 0;
};

// Left on, f32 operands would be rounded to 10 bits.
constexpr std::int32_t kAllowTf32 = 0;

// Whether its matrices have dense rows, at a distance that CNNL can be told.
bool IsRowMajor(const Tensor& x) {
  const Tensor view = Canonical(x);
  return view.stride(-1) == 1 && view.stride(-2) >= Extent(x, -1) &&
         std::in_range<int>(view.stride(-2)) &&
         std::ranges::all_of(view.strides(), [](Index stride) { return stride >= 0; });
}

Tensor RowOrColumnMajor(Steps& steps, const Tensor& x) {
  return IsRowMajor(x) || IsRowMajor(rt::Transpose(x, -1, -2)) ? x : steps.Dense(x);
}

// A row-major or column-major operand, as it lies in memory.
struct Stored {
  explicit Stored(const Tensor& x)
      : is_transposed(!IsRowMajor(x)),
        rows(Canonical(is_transposed ? rt::Transpose(x, -1, -2) : x)),
        row_stride(AsInt(rows.stride(-2))) {}

  bool is_transposed;
  Tensor rows;
  int row_stride;
};

void MultiplyMatrices(Steps& steps, const Product& product, Scales scales) {
  const Stored a(product.a);
  const Stored b(product.b);
  const auto settings = INFINI_CNNL_OBJECT(MatMulDescriptor);
  const auto set = [&](cnnlMatMulDescAttribute_t attribute, std::int32_t value) {
    INFINI_CNNL(cnnlSetMatMulDescAttr, settings.get(), attribute, &value, sizeof value);
  };
  set(CNNL_MATMUL_ALLOW_TF32, kAllowTf32);
  set(CNNL_MATMUL_DESC_COMPUTE_TYPE, CNNL_DTYPE_FLOAT);
  set(CNNL_MATMUL_DESC_TRANSA, a.is_transposed ? 1 : 0);
  set(CNNL_MATMUL_DESC_TRANSB, b.is_transposed ? 1 : 0);
  set(CNNL_MATMUL_DESC_LDA, a.row_stride);
  set(CNNL_MATMUL_DESC_LDB, b.row_stride);
  set(CNNL_MATMUL_DESC_LDC, AsInt(Extent(product.out, 1)));
  if (scales.beta != 0) set(CNNL_MATMUL_USE_BETA, 1);

  const Described left(a.rows);
  const Described right(b.rows);
  const Described out(product.out);
  const auto choice = INFINI_CNNL_OBJECT(MatMulHeuristicResult);
  const auto algorithm = INFINI_CNNL_OBJECT(MatMulAlgo);
  cnnlMatMulHeuristicResult_t choices = choice.get();
  int found = 0;
  std::size_t size = 0;
  INFINI_CNNL(cnnlGetMatMulAlgoHeuristic, steps.handle(), settings.get(), left.get(), right.get(),
              out.get(), out.get(), nullptr, 1, &choices, &found);
  cnnlMatMulAlgo_t chosen = found > 0 ? algorithm.get() : nullptr;
  if (found > 0) INFINI_CNNL(cnnlGetMatMulHeuristicResult, choice.get(), chosen, &size);
  INFINI_CNNL(cnnlMatMul_v2, steps.handle(), settings.get(), chosen, &scales.alpha, left.get(),
              product.a.data(), right.get(), product.b.data(), &scales.beta, out.get(),
              product.out.data(), steps.Workspace(size), size, out.get(), product.out.data());
}

// All three are `[B, rows, columns]`.
void MultiplyBatches(Steps& steps, const Product& product, Scales scales) {
  const auto settings = INFINI_CNNL_OBJECT(StrideBatchMatMulDescriptor);
  const auto set = [&](cnnlStrideBatchMatMulDescAttribute_t attribute, auto value) {
    INFINI_CNNL(cnnlSetStrideBatchMatMulDescAttr, settings.get(), attribute, &value, sizeof value);
  };
  set(CNNL_STRIDE_BMM_MAX_BATCH_DIM, std::int32_t{1});
  set(CNNL_STRIDE_BMM_ALLOW_TF32, kAllowTf32);
  set(CNNL_STRIDE_BMM_COMPUTE_TYPE, CNNL_DTYPE_FLOAT);

  const Stored a(product.a);
  const Stored b(product.b);
  int batch = AsInt(Extent(product.out, 0));
  const int m = AsInt(Extent(product.out, 1));
  const int n = AsInt(Extent(product.out, 2));
  const int k = AsInt(Extent(product.a, 2));
  Index a_step = product.a.stride(0);
  Index b_step = product.b.stride(0);
  Index out_step = Index{m} * n;

  const Described left(product.a);
  const Described right(product.b);
  const Described out(product.out);
  const auto choice = INFINI_CNNL_OBJECT(StrideBatchMatMulHeuristicResult);
  const auto algorithm = INFINI_CNNL_OBJECT(StrideBatchMatMulAlgo);
  cnnlStrideBatchMatMulHeuristicResult_t choices = choice.get();
  int found = 0;
  std::size_t size = 0;
  INFINI_CNNL(cnnlGetStrideBatchMatMulAlgoHeuristic_v2, steps.handle(), settings.get(), left.get(),
              right.get(), out.get(), out.get(), a.is_transposed, b.is_transposed, &scales.alpha,
              &scales.beta, m, n, k, a.row_stride, b.row_stride, n, n, &batch, &a_step, &b_step,
              &out_step, &out_step, nullptr, 1, &choices, &found);
  // The result may put an algorithm of its own in this one's place.
  cnnlStrideBatchMatMulAlgo_t chosen = found > 0 ? algorithm.get() : nullptr;
  if (found > 0) INFINI_CNNL(cnnlGetStrideBatchMatMulHeuristicResult, choice.get(), &chosen, &size);
  INFINI_CNNL(cnnlStrideBatchMatMul_v3, steps.handle(), settings.get(), chosen, a.is_transposed,
              b.is_transposed, m, n, k, &batch, &scales.alpha, left.get(), product.a.data(),
              a.row_stride, &a_step, right.get(), product.b.data(), b.row_stride, &b_step,
              &scales.beta, out.get(), product.out.data(), n, &out_step, steps.Workspace(size),
              size, out.get(), product.out.data(), n, &out_step);
}

// `x` broadcast to the leading axes of `out`, with those as one. Empty if it is unevenly spaced.
std::optional<Tensor> AsBatch(const Tensor& x, const Tensor& out) {
  Tensor::Shape shape = out.shape();
  shape[shape.size() - 2] = x.size(-2);
  shape.back() = x.size(-1);
  const std::optional<Tensor> first_rows = rt::AsMatrix(rt::Select(rt::Expand(x, shape), -2, 0));
  if (!first_rows) return std::nullopt;
  return Tensor(x.data(), Tensor::Shape{first_rows->size(0), x.size(-2), x.size(-1)}, x.dtype(),
                x.device(), Tensor::Strides{first_rows->stride(0), x.stride(-2), x.stride(-1)});
}

// The operands are row-major or column-major, and the result is dense.
void MultiplyAll(Steps& steps, const Product& product, Scales scales) {
  const auto& [a, b, out] = product;
  if (const std::optional<Tensor> rows = rt::AsMatrix(a);
      b.ndim() == 2 && rows && IsRowMajor(*rows)) {
    return MultiplyMatrices(steps, {*rows, b, AsRows(out)}, scales);
  }
  const std::optional<Tensor> left = AsBatch(a, out);
  const std::optional<Tensor> right = AsBatch(b, out);
  if (!left || !right) {
    for (Index i = 0; i < Extent(out, 0); ++i) MultiplyAll(steps, EntryOf(product, i), scales);
    return;
  }
  const Product batches{*left, *right,
                        Reshape(out, {Extent(*left, 0), Extent(out, -2), Extent(out, -1)})};
  if (left->size(0) == 1) return MultiplyMatrices(steps, EntryOf(batches, 0), scales);
  MultiplyBatches(steps, batches, scales);
}

// `out = alpha * a @ b + beta * addend`, rounded once.
void Multiply(Steps& steps, Product product, const std::optional<Tensor>& addend = std::nullopt,
              Scales scales = {}) {
  if (product.a.size(-1) == 0) {
    // CNNL takes no empty tensor, and a sum of one zero is the same.
    const Tensor zero = steps.Constant(0, product.out.dtype());
    Tensor::Shape column = product.out.shape();
    column.back() = 1;
    product.a = rt::Expand(zero, column);
    product.b = rt::Expand(zero, {1, product.out.size(-1)});
  }
  const Tensor a = RowOrColumnMajor(steps, product.a);
  const Tensor b = RowOrColumnMajor(steps, product.b);
  steps.Into(product.out, [&](const Tensor& out) {
    if (addend) steps.Copy(*addend, out);
    MultiplyAll(steps, {a, b, out}, scales);
  });
}

void Matmul(const ops::MatmulArgs& args, Steps& steps) {
  Multiply(steps, ops::vendor::ProductOf(args));
}

void Gemm(const ops::GemmArgs& args, Steps& steps) {
  const bool adds = args.c && args.beta != 0;
  Multiply(steps, ops::vendor::ProductOf(args), adds ? args.c : std::nullopt,
           {static_cast<float>(args.alpha), adds ? static_cast<float>(args.beta) : 0});
}

void Linear(const ops::LinearArgs& args, Steps& steps) {
  const std::optional<Tensor> rows = rt::AsMatrix(args.input);
  const Tensor x = rows ? *rows : AsRows(steps.Dense(args.input));
  steps.Into(args.out, [&](const Tensor& out) {
    Multiply(steps, {x, args.weight.T(), AsRows(out)}, args.bias, {.beta = args.bias ? 1.F : 0.F});
  });
}

}  // namespace

Kernels ProductKernels() {
  return {Offer<Matmul>(), Offer<Gemm>(), Offer<Linear, ops::vendor::DeclinesLinear>()};
}

}  // namespace infini::cambricon
