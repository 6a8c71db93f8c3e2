// The operators that work along one axis: softmax, reductions and sorting.

#include <cstddef>

#include "backends/cambricon/operators/arithmetic.h"
#include "backends/cambricon/operators/families.h"
#include "ops/args/primitive_cumsum.h"
#include "ops/args/primitive_max.h"
#include "ops/args/primitive_sort.h"
#include "ops/args/primitive_sum.h"
#include "ops/vendor/kernels.h"

namespace infini::cambricon {
namespace {

// Of the matrices that `AsRows` makes.
constexpr int kColumns = 1;

void Softmax(const ops::SoftmaxArgs& args, Steps& steps) {
  ops::vendor::Softmax(args, steps, [&](const Tensor& x, const Tensor& y) {
    const Described both(rt::Unsqueeze(y, 0));
    INFINI_CNNL(cnnlSoftmaxForward, steps.handle(), CNNL_SOFTMAX_ACCURATE,
                CNNL_SOFTMAX_MODE_LOW_DIMENSION, nullptr, both.get(), x.data(), nullptr, both.get(),
                y.data());
  });
}

const char* DeclinesSoftmax(const ops::SoftmaxArgs& args, const rt::Launch& /*launch*/) {
  return IsNative(args.input.dtype()) && IsNative(args.out.dtype()) ? nullptr : kNoKernel;
}

void Argmax(const ops::ArgmaxArgs& args, Steps& steps) {
  const DataType dtype = Widened(args.input.dtype());
  ops::vendor::Argmax(args, steps, dtype, [&](const Tensor& x, const Tensor& y) {
    Reduce(steps, CNNL_REDUCE_MAX, x, rt::Unsqueeze(y, kColumns));
  });
}

const char* DeclinesArgmax(const ops::ArgmaxArgs& args, const rt::Launch& /*launch*/) {
  const DataType dtype = args.input.dtype();
  return IsNative(dtype) && dtype != DataType::kInt64 ? nullptr : kNoKernel;
}

template <typename Args, cnnlReduceOp_t kOperation>
void ReduceRows(const Args& args, Steps& steps) {
  Reduce(steps, kOperation, AsRows(args.input), AsRows(args.out));
}

void Cumsum(const ops::PrimitiveCumsumArgs& args, Steps& steps) {
  const Described both(AsRows(args.out));
  std::size_t size = 0;
  INFINI_CNNL(cnnlGetCumsumWorkspaceSize, steps.handle(), both.get(), kColumns, &size);
  INFINI_CNNL(cnnlCumsum_v2, steps.handle(), both.get(), args.input.data(), kColumns,
              /*exclusive=*/false, /*reverse=*/false, CNNL_NOT_PROPAGATE_NAN, both.get(),
              args.out.data(), steps.Workspace(size), size);
}

void Sort(const ops::PrimitiveSortArgs& args, Steps& steps) {
  const int count = AsInt(Extent(args.input, -1));
  const Described values(AsRows(args.out));
  const Described indices(AsRows(args.indices));
  std::size_t size = 0;
  INFINI_CNNL(cnnlGetTopKTensorWorkspaceSize, steps.handle(), values.get(), count, kColumns,
              /*largest=*/true, values.get(), indices.get(), &size);
  INFINI_CNNL(cnnlTopKTensor_v3, steps.handle(), values.get(), args.input.data(), count, kColumns,
              /*largest=*/true, /*sorted=*/true, /*lower_index_first=*/true, steps.Workspace(size),
              size, values.get(), args.out.data(), indices.get(), args.indices.data());
}

}  // namespace

Kernels RowKernels() {
  return {Offer<Softmax, DeclinesSoftmax>(),
          Offer<Argmax, DeclinesArgmax>(),
          Offer<ReduceRows<ops::PrimitiveSumArgs, CNNL_REDUCE_ADD>>(),
          Offer<ReduceRows<ops::PrimitiveMaxArgs, CNNL_REDUCE_MAX>>(),
          Offer<Cumsum>(),
          Offer<Sort>()};
}

}  // namespace infini::cambricon
