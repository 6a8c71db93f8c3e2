#include <cmath>

#include "backends/cambricon/operators/arithmetic.h"
#include "backends/cambricon/operators/families.h"
#include "ops/args/primitive_index_copy.h"
#include "ops/args/tril.h"
#include "ops/args/triu.h"
#include "ops/vendor/kernels.h"

namespace infini::cambricon {
namespace {

namespace vendor = ops::vendor;

constexpr DataType kFloat = DataType::kFloat32;

template <typename Args, bool kKeepsUpper>
void Triangle(const Args& args, Steps& steps) {
  vendor::Triangle(args, steps, [&](const Tensor& x, Index diagonal, const Tensor& y) {
    const bool is_bytes = y.dtype() == DataType::kUInt8;
    const Described both(is_bytes ? vendor::Reinterpret(y, DataType::kInt8) : AsNative(y));
    INFINI_CNNL(cnnlTri_v2, steps.handle(), AsInt(diagonal), kKeepsUpper, both.get(), x.data(),
                both.get(), y.data());
  });
}

// A column with the norm of each row.
Tensor Norms(Steps& steps, const Tensor& rows, double power) {
  const Tensor out = steps.Temp({rows.size(0), 1}, kFloat);
  if (std::isinf(power)) {
    const Tensor sizes = Abs(steps, rows, steps.Temp(rows.shape(), kFloat));
    return Reduce(steps, power > 0 ? CNNL_REDUCE_MAX : CNNL_REDUCE_MIN, sizes, out);
  }
  if (power == 1) return Reduce(steps, CNNL_REDUCE_NORM1, rows, out);
  if (power == 2) return Reduce(steps, CNNL_REDUCE_NORM2, rows, out);
  return Reduce(steps, CNNL_REDUCE_NORMP, rows, out, static_cast<float>(power));
}

void Embedding(const ops::EmbeddingArgs& args, Steps& steps) {
  const auto limit = [&](const Tensor& rows, double max_norm) {
    const Tensor norms = Norms(steps, rows, args.norm_type);
    const auto column = [&](DataType dtype = kFloat) { return steps.Temp(norms.shape(), dtype); };
    const Tensor largest = steps.Constant(max_norm, kFloat);
    const Tensor divisor = Add(steps, norms, steps.Constant(1e-7, kFloat), 1, column());
    const Tensor root = Rsqrt(steps, divisor, column());
    const Tensor ratio = Mul(steps, Mul(steps, root, largest, column()), root, column());
    const Tensor shrinks = Less(steps, largest, norms, column(DataType::kBool));
    const Tensor scale = Where(steps, shrinks, ratio, steps.Constant(1, kFloat), column());
    return Mul(steps, rows, scale, steps.Temp(rows.shape(), kFloat));
  };
  const auto scatter = [&](const Tensor& rows, const Tensor& indices, const Tensor& table) {
    steps.Scatter(rows, indices, table);
  };
  vendor::Embedding(args, steps, limit, scatter);
}

void IndexCopy(const ops::PrimitiveIndexCopyArgs& args, Steps& steps) {
  if (args.input.numel() != 0) steps.Scatter(args.input, args.index, args.out);
}

constexpr const char* kNoCast = "has no CNNL kernel that converts between these dtypes";

const char* DeclinesCast(const ops::CastArgs& args, const rt::Launch& /*launch*/) {
  const DataType from = args.input.dtype();
  return IsNative(from) && CanConvert(from, args.out.dtype()) ? nullptr : kNoCast;
}

const char* DeclinesCopy(const ops::CopyArgs& args, const rt::Launch& /*launch*/) {
  return CanConvert(args.src.dtype(), args.out.dtype()) ? nullptr : kNoCast;
}

const char* DeclinesFill(const ops::FillArgs& args, const rt::Launch& /*launch*/) {
  if (!IsNative(args.out.dtype())) return kNoKernel;
  return args.value_tensor && !IsNative(args.value_tensor->dtype()) ? kNoCast : nullptr;
}

}  // namespace

Kernels MovementKernels() {
  return {Offer<vendor::Cast, DeclinesCast>(),
          Offer<vendor::Copy, DeclinesCopy>(),
          Offer<vendor::Cat>(),
          Offer<vendor::Fill, DeclinesFill>(),
          Offer<Triangle<ops::TrilArgs, false>>(),
          Offer<Triangle<ops::TriuArgs, true>>(),
          Offer<Embedding>(),
          Offer<vendor::IndexSelect>(),
          Offer<IndexCopy>()};
}

}  // namespace infini::cambricon
