// Operators over whole tensors or their rows: elementwise, movement, products, norms and softmaxes.

#include <ATen/ops/abs.h>
#include <ATen/ops/add.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/silu.h>

#include <algorithm>
#include <numbers>

#include "backends/torch/native/forms.h"
#include "backends/torch/native/tensors.h"
#include "backends/torch/parts.h"
#include "ops/args/abs.h"
#include "ops/args/add.h"
#include "ops/args/add_rms_norm.h"
#include "ops/args/cast.h"
#include "ops/args/cat.h"
#include "ops/args/causal_softmax.h"
#include "ops/args/copy.h"
#include "ops/args/cutlass_scaled_mm.h"
#include "ops/args/embedding.h"
#include "ops/args/fill.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/gelu.h"
#include "ops/args/gelu_and_mul.h"
#include "ops/args/gemm.h"
#include "ops/args/layer_norm.h"
#include "ops/args/linear.h"
#include "ops/args/matmul.h"
#include "ops/args/mul.h"
#include "ops/args/relu.h"
#include "ops/args/rms_norm.h"
#include "ops/args/scaled_softmax.h"
#include "ops/args/sigmoid.h"
#include "ops/args/silu.h"
#include "ops/args/silu_and_mul.h"
#include "ops/args/softmax.h"
#include "ops/args/swiglu.h"
#include "ops/args/tril.h"
#include "ops/args/triu.h"
#include "ops/float_range.h"

namespace infini::ops::native {
namespace {

// ATen refuses a factor that does not fit the dtype, where ours wraps around.
at::Scalar Wrapped(const Scalar& whole, at::ScalarType dtype) {
  const Index value = whole.is_integer() ? whole.integer() : static_cast<Index>(whole.real());
  return at::scalar_tensor(value, at::kLong).to(dtype).item();
}

void Add(const AddArgs& args) {
  const at::Tensor input = Signed(Read(args.input));
  const at::Tensor other = Signed(Read(args.other));
  const bool is_real = input.is_floating_point();
  // ATen would round `alpha` to 16 bits.
  if (is_real && args.alpha.real() != 1) {
    return Write(Wide(input) + Wide(other) * args.alpha.real(), args.out);
  }
  const at::Scalar alpha = is_real ? 1 : Wrapped(args.alpha, input.scalar_type());
  UpdateBits(args.out,
             [&](at::Tensor& out) { at::add_out(out, input.expand_as(out), other, alpha); });
}

void Mul(const MulArgs& args) {
  UpdateBits(args.out, [&](at::Tensor& out) {
    at::mul_out(out, Signed(Read(args.input)).expand_as(out), Signed(Read(args.other)));
  });
}

void Abs(const AbsArgs& args) {
  const at::Tensor input = Read(args.input);
  if (!input.is_signed()) return Write(input, args.out);
  Update(args.out, [&](at::Tensor& out) { at::abs_out(out, input); });
}

// Whether ATen's own keeps -0 depends on the device.
void Relu(const ReluArgs& args) {
  const at::Tensor input = Read(args.input);
  Write(input.is_signed() ? input.masked_fill(input < 0, 0) : input, args.out);
}

// Written out, since the vendor libraries behind ATen's own differ on infinities.
at::Tensor Gaussian(const at::Tensor& x, std::string_view approximate) {
  if (approximate == "none") return ((x / std::numbers::sqrt2).erf() + 1) * 0.5 * x;
  constexpr double kSteepness = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return ((x + x * x * x * 0.044715) * kSteepness).sigmoid() * x;
}

void Sigmoid(const SigmoidArgs& args) { Write(Wide(args.input).sigmoid(), args.out); }
void Silu(const SiluArgs& args) { Write(at::silu(Wide(args.input)), args.out); }
void Gelu(const GeluArgs& args) { Write(Gaussian(Wide(args.input), args.approximate), args.out); }

void SiluAndMul(const SiluAndMulArgs& args) {
  const auto halves = Wide(args.input).chunk(2, -1);
  Write(at::silu(halves[0]) * halves[1], args.out);
}

void GeluAndMul(const GeluAndMulArgs& args) {
  const auto halves = Wide(args.input).chunk(2, -1);
  Write(Gaussian(halves[0], args.approximate) * halves[1], args.out);
}

void Swiglu(const SwigluArgs& args) {
  Write(at::silu(Wide(args.gate)) * Wide(args.input), args.out);
}

// PyTorch 2.11 takes f64 to 16 bits by way of f32. An inexact value goes to the f32 whose last bit
// is set, so that the two roundings come out as one.
void Convert(const Tensor& from, const Tensor& to) {
  const at::Tensor x = Read(from);
  const bool is_narrow = to.dtype() == DataType::kFloat16 || to.dtype() == DataType::kBFloat16;
  if (from.dtype() != DataType::kFloat64 || !is_narrow) return Write(x, to);
  const at::Tensor nearest = x.to(at::kFloat);
  const at::Tensor bits = nearest.view(at::kInt);
  const at::Tensor odd = bits.sub(nearest.abs().gt(x.abs()).to(at::kInt)).bitwise_or(1);
  Write(odd.where(nearest.ne(x).logical_and(nearest.isfinite()), bits).view(at::kFloat), to);
}

void Cast(const CastArgs& args) { Convert(args.input, args.out); }
void Copy(const CopyArgs& args) { Convert(args.src, args.out); }

void Cat(const CatArgs& args) {
  Index start = 0;
  for (const Tensor& member : args.tensors) {
    if (member.numel() == 0) continue;
    const Index length = rt::Extent(member, args.dim);
    Write(Read(member), rt::Narrow(args.out, args.dim, start, length));
    start += length;
  }
}

// By way of a tensor, whose conversion overflows to infinity where that of a number is refused.
void Fill(const FillArgs& args) {
  const bool is_whole = args.value.is_integer() && rt::IsInteger(args.out.dtype());
  const at::Tensor value = args.value_tensor ? Read(*args.value_tensor)
                           : is_whole        ? at::scalar_tensor(args.value.integer(), at::kLong)
                                             : at::scalar_tensor(args.value.real(), at::kDouble);
  Update(args.out,
         [&](at::Tensor& out) { Signed(out).fill_(Signed(value.to(out.scalar_type()))); });
}

template <typename Args>
void Triangle(const Args& args) {
  const at::Tensor input = Signed(Read(args.input));
  // ATen's index arithmetic overflows on the farthest diagonals.
  const Index diagonal = std::clamp(args.diagonal, -input.size(-2), input.size(-1));
  const at::Tensor kept =
      std::is_same_v<Args, TrilArgs> ? input.tril(diagonal) : input.triu(diagonal);
  UpdateBits(args.out, [&](at::Tensor& out) { out.copy_(kept); });
}

void Embedding(const EmbeddingArgs& args) {
  const at::Tensor ids = IndicesBelow(rt::Extent(args.weight, 0), args.input).flatten();
  at::Tensor rows = Read(args.weight).index_select(0, ids);
  if (args.max_norm) {
    const at::Tensor wide = Wide(rows);
    const at::Tensor norms = at::linalg_vector_norm(wide, args.norm_type, -1, true);
    const at::Tensor shrunk = wide / (norms + 1e-7) * *args.max_norm;
    rows = shrunk.where(norms > *args.max_norm, wide).to(rows.scalar_type());
    Update(args.weight, [&](at::Tensor& weight) { weight.index_copy_(0, ids, rows); });
  }
  Write(rows.reshape(SizesOf(args.out)), args.out);
}

void Gemm(const GemmArgs& args) {
  const auto operand = [](const Tensor& x, Index swap) { return swap ? Wide(x).mT() : Wide(x); };
  at::Tensor y = operand(args.a, args.trans_a).matmul(operand(args.b, args.trans_b));
  if (args.alpha != 1) y *= args.alpha;
  if (args.c && args.beta != 0) y = y + Wide(*args.c) * args.beta;
  Write(y, args.y);
}

void Linear(const LinearArgs& args) {
  at::Tensor out = Wide(args.input).matmul(Wide(args.weight).t());
  if (args.bias) out += Read(*args.bias);
  Write(out, args.out);
}

void Matmul(const MatmulArgs& args) { Write(Wide(args.input).matmul(Wide(args.other)), args.out); }

void CutlassScaledMm(const CutlassScaledMmArgs& args) {
  // Few devices multiply integer matrices. This many int8 products sum exactly in f32.
  constexpr Index kExactTerms = 1024;
  const at::Tensor a = Read(args.a);
  const at::Tensor b = Read(args.b);
  at::Tensor sums = a.new_zeros(SizesOf(args.out), at::kLong);
  for (Index first = 0; first < a.size(1); first += kExactTerms) {
    const Index end = first + kExactTerms;
    sums += Wide(a.slice(1, first, end)).mm(Wide(b.slice(0, first, end))).to(at::kLong);
  }
  at::Tensor out = Wide(sums) * Read(args.scale_a).reshape({-1, 1});
  out *= Read(args.scale_b).flatten();
  if (args.bias) out += Read(*args.bias);
  Write(out, args.out);
}

at::Tensor Normalized(const at::Tensor& input, const std::optional<Tensor>& weight, double eps,
                      bool centres = false) {
  const at::Tensor fits = input.square().sum(-1, true) < kHugeSquares;
  const auto choose = [&](double usual, double shrunk) {
    return input.new_full(fits.sizes(), shrunk).masked_fill_(fits, NearestNormal(usual));
  };
  at::Tensor x = input * choose(1, kShrink);
  // The second pass takes off what rounding left out of a mean far larger than the spread.
  for (int pass = 0; centres && pass < 2; ++pass) x -= x.mean(-1, true);
  const at::Tensor unit = x / (x.square().mean(-1, true) + choose(eps, ShrunkEps(eps))).sqrt();
  return weight ? unit * Read(*weight) : unit;
}

void RmsNorm(const RmsNormArgs& args) {
  Write(Normalized(Wide(args.input), args.weight, args.eps), args.out);
}

void FusedAddRmsNorm(const FusedAddRmsNormArgs& args) {
  const at::Tensor sum = Read(args.input) + Read(args.residual);
  Write(Normalized(Wide(sum), args.weight, args.epsilon), args.input);
  Write(sum, args.residual);
}

void AddRmsNorm(const AddRmsNormArgs& args) {
  const at::Tensor sum = Read(args.input) + Read(args.residual);
  Write(Normalized(Wide(sum), args.weight, args.eps), args.out);
  Write(sum, args.residual_out);
}

void LayerNorm(const LayerNormArgs& args) {
  at::Tensor out = Normalized(Wide(args.input), args.weight, args.eps, /*centres=*/true);
  if (args.bias) out += Read(*args.bias);
  Write(out, args.out);
}

void Softmax(const SoftmaxArgs& args) {
  Update(args.out, [&](at::Tensor& out) {
    out.copy_(Wide(Read(args.input).to(out.scalar_type())).softmax(args.dim));
  });
}

void ScaledSoftmax(const ScaledSoftmaxArgs& args) {
  const SoftmaxScale scale = SplitSoftmaxScale(args.scale);
  const at::Tensor x = Wide(args.input) * scale.before;
  Write(((x - x.amax(-1, true)) * scale.after).softmax(-1), args.out);
}

void CausalSoftmax(const CausalSoftmaxArgs& args) {
  const at::Tensor x = Wide(args.input);
  const at::Tensor hidden = KeysAhead(x, x.size(-1) - x.size(-2)) > 0;
  Write(x.masked_fill(hidden, -kInfinity).softmax(-1).masked_fill_(hidden, 0), args.out);
}

}  // namespace

std::vector<rt::Kernel> DenseForms() {
  return {
      Form<Add>(),
      Form<Mul>(),
      Form<Abs>(),
      Form<Relu>(),
      Form<Sigmoid>(),
      Form<Silu>(),
      Form<Gelu>(),
      Form<SiluAndMul>(),
      Form<GeluAndMul>(),
      Form<Swiglu>(),
      Form<Cast>(),
      Form<Copy>(),
      Form<Cat>(),
      Form<Fill>(),
      Form<Triangle<TrilArgs>>(),
      Form<Triangle<TriuArgs>>(),
      Form<Embedding>(),
      Form<Gemm>(),
      Form<Linear>(),
      Form<Matmul>(),
      Form<CutlassScaledMm>(),
      Form<RmsNorm>(),
      Form<FusedAddRmsNorm>(),
      Form<AddRmsNorm>(),
      Form<LayerNorm>(),
      Form<Softmax>(),
      Form<ScaledSoftmax>(),
      Form<CausalSoftmax>(),
  };
}

}  // namespace infini::ops::native

void infini::aten::AddNativeKernels(rt::Backend& backend) {
  using namespace ops::native;
  for (const auto& forms : {DenseForms(), AttentionForms(), SelectionForms()}) {
    backend.kernels.insert(backend.kernels.end(), forms.begin(), forms.end());
  }
}
