// Arithmetic, activations and gating. The function is chosen at run time, by a branch that all
// threads take alike, so there is one kernel for each dtype instead of one for each operator too.
#include <cstdint>

#include "backends/cuda/kernels/bits.h"
#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/row_access.h"
#include "backends/cuda/registration.h"
#include "ops/args/abs.h"
#include "ops/args/add.h"
#include "ops/args/gelu.h"
#include "ops/args/gelu_and_mul.h"
#include "ops/args/mul.h"
#include "ops/args/relu.h"
#include "ops/args/sigmoid.h"
#include "ops/args/silu.h"
#include "ops/args/silu_and_mul.h"
#include "ops/args/swiglu.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

// `kAdd` gives `first + alpha * second`. The others apply to `first`, and their result is
// multiplied by `second` if there is one.
enum class Function : std::uint8_t {
  kAdd,
  kIdentity,
  kAbs,
  kRelu,
  kSigmoid,
  kSilu,
  kErfGelu,
  kTanhGelu
};

template <bool kIsCoarse, typename Real>
GPU_INLINE Real TimesSigmoid(Real factor, Real x) {
  if constexpr (kIsCoarse) {
    return factor * __fdividef(1.0F, 1.0F + __expf(-x));
  } else if constexpr (sizeof(Real) == sizeof(float)) {
    return factor / (1 + expf(-x));
  } else {
    return factor / (1 + exp(-x));
  }
}

template <typename Real>
GPU_INLINE Real NormalDistribution(Real x) {
  const Real scaled = x * static_cast<Real>(-0.70710678118654752440);
  if constexpr (sizeof(Real) == sizeof(float)) {
    return erfcf(scaled) / 2;
  } else {
    return erfc(scaled) / 2;
  }
}

template <bool kIsCoarse, typename Real, int kCount>
GPU_INLINE void Apply(Function function, Real (&values)[kCount]) {
  const auto map = [&](auto each) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = each(values[i]);
  };
  // The tanh form of GELU is `x * sigmoid(x * (kLinear + kCubic * x^2))`.
  constexpr auto kLinear = static_cast<Real>(1.59576912160573071176);
  constexpr auto kCubic = static_cast<Real>(1.59576912160573071176 * 0.044715);
  switch (function) {
    case Function::kAbs:
      return map([](Real x) { return x <= 0 ? 0 - x : x; });
    case Function::kRelu:
      return map([](Real x) { return x < 0 ? 0 : x; });
    case Function::kSigmoid:
      return map([](Real x) { return TimesSigmoid<kIsCoarse>(Real{1}, x); });
    case Function::kSilu:
      return map([](Real x) { return TimesSigmoid<kIsCoarse>(x, x); });
    case Function::kErfGelu:
      return map([](Real x) { return x * NormalDistribution(x); });
    case Function::kTanhGelu:
      return map(
          [=](Real x) { return TimesSigmoid<kIsCoarse>(x, x * (kLinear + kCubic * x * x)); });
    default:
      return;
  }
}

template <typename Real>
GPU_INLINE Real Combine(Function function, Real first, Real second, Real alpha) {
  return function == Function::kAdd ? first + alpha * second : first * second;
}

template <typename Row>
__global__ void __launch_bounds__(kThreads)
    MapFloats(const Piece piece, Function function, float alpha) {
  const bool is_binary = piece.second.data != nullptr;
  for (Index position = ThreadIndex(); position < piece.count; position += ThreadCount()) {
    const auto first = Row(piece.first, position, 0).Load(0);
    typename Row::Stored second{};
    if (is_binary) second = Row(piece.second, position, 0).Load(0);
    float values[Row::kCount];
#pragma unroll
    for (int i = 0; i < Row::kCount; ++i) values[i] = ToFloat(first[i]);
    Apply<Row::kIsCoarse>(function, values);
    if (is_binary) {
#pragma unroll
      for (int i = 0; i < Row::kCount; ++i) {
        values[i] = Combine(function, values[i], ToFloat(second[i]), alpha);
      }
    }
    const Row out(piece.out, position, 0);
    out.Store(0, Rounded(out, [&](int i) { return values[i]; }));
  }
}

#if GPU_HAS_F64
__global__ void __launch_bounds__(kThreads)
    MapDoubles(const Piece piece, Function function, double alpha) {
  for (Index i = ThreadIndex(); i < piece.count; i += ThreadCount()) {
    double value[] = {piece.first.At<double>(i)};
    Apply<false>(function, value);
    piece.out.At<double>(i) = piece.second.data == nullptr
                                  ? value[0]
                                  : Combine(function, value[0], piece.second.At<double>(i), alpha);
  }
}
#endif

// Integers of either sign wrap as unsigned ones do.
__global__ void __launch_bounds__(kThreads)
    MapIntegers(const Piece piece, Function function, Bits alpha, int size) {
  const DataType dtype = piece.out.dtype;
  for (Index i = ThreadIndex(); i < piece.count; i += ThreadCount()) {
    Bits value = LoadBits(AddressOf(piece.first, i, size), size);
    if (piece.second.data != nullptr) {
      value = Combine(function, value, LoadBits(AddressOf(piece.second, i, size), size), alpha);
    } else if (IsSignedInteger(dtype) && ExtendSign(value, size) < 0) {
      value = function == Function::kAbs ? 0 - value : 0;
    }
    StoreBits(AddressOf(piece.out, i, size), size,
              dtype == DataType::kBool ? Bits{value != 0} : value);
  }
}

Bits IntegerFactor(ops::Scalar alpha, DataType dtype) {
  if (dtype == DataType::kBool) return alpha.real() != 0 ? 1 : 0;
  return alpha.is_integer() ? alpha.integer() : static_cast<Index>(alpha.real());
}

void Map(Function function, const std::vector<Tensor>& inputs, const Tensor& out,
         rt::Launch& launch, ops::Scalar alpha = 1) {
  const DataType dtype = out.dtype();
  RequireDtype(dtype);
  const Index pack_size = IsFloat(dtype) ? kPackBytes / SizeOf(out) : 1;
  for (const Piece& piece : PiecesOf(out, inputs, pack_size, launch)) {
    const Grid grid(BlocksFor(piece.count));
    if (IsFloat(dtype)) {
      VisitRow(dtype, piece.is_packed, [&](auto tag) {
        LaunchKernel(MapFloats<typename decltype(tag)::Type>, grid, launch, piece, function,
                     alpha.real());
      });
#if GPU_HAS_F64
    } else if (dtype == DataType::kFloat64) {
      LaunchKernel(MapDoubles, grid, launch, piece, function, alpha.real());
#endif
    } else {
      LaunchKernel(MapIntegers, grid, launch, piece, function, IntegerFactor(alpha, dtype),
                   SizeOf(out));
    }
  }
}

void Add(const ops::AddArgs& args, rt::Launch& launch) {
  Map(Function::kAdd, {args.input, args.other}, args.out, launch, args.alpha);
}

void Mul(const ops::MulArgs& args, rt::Launch& launch) {
  Map(Function::kIdentity, {args.input, args.other}, args.out, launch);
}

template <typename Args, Function kFunction>
void Unary(const Args& args, rt::Launch& launch) {
  Map(kFunction, {args.input}, args.out, launch);
}

Function GeluForm(const std::string& approximate) {
  return approximate == "tanh" ? Function::kTanhGelu : Function::kErfGelu;
}

void Gelu(const ops::GeluArgs& args, rt::Launch& launch) {
  Map(GeluForm(args.approximate), {args.input}, args.out, launch);
}

std::vector<Tensor> Halves(const Tensor& input) {
  const Index half = Extent(input, -1) / 2;
  return {rt::Narrow(input, -1, 0, half), rt::Narrow(input, -1, half, half)};
}

void SiluAndMul(const ops::SiluAndMulArgs& args, rt::Launch& launch) {
  Map(Function::kSilu, Halves(args.input), args.out, launch);
}

void GeluAndMul(const ops::GeluAndMulArgs& args, rt::Launch& launch) {
  Map(GeluForm(args.approximate), Halves(args.input), args.out, launch);
}

void Swiglu(const ops::SwigluArgs& args, rt::Launch& launch) {
  Map(Function::kSilu, {args.gate, args.input}, args.out, launch);
}

void AddElementwiseKernels(rt::Backend& backend) {
  using ops::MakeKernel;
  for (const rt::Kernel& kernel :
       {MakeKernel<Add>(), MakeKernel<Mul>(), MakeKernel<Unary<ops::AbsArgs, Function::kAbs>>(),
        MakeKernel<Unary<ops::ReluArgs, Function::kRelu>>(),
        MakeKernel<Unary<ops::SigmoidArgs, Function::kSigmoid>>(),
        MakeKernel<Unary<ops::SiluArgs, Function::kSilu>>(), MakeKernel<Gelu>(),
        MakeKernel<SiluAndMul>(), MakeKernel<GeluAndMul>(), MakeKernel<Swiglu>()}) {
    backend.kernels.push_back(kernel);
  }
}

const Registration kRegistration(AddElementwiseKernels);

}  // namespace
}  // namespace infini::gpu
