// Operators that work along axes: reductions, softmax, prefix sums and sorting.
#include <cmath>

#include "calls.h"

using namespace standin;
using namespace standin::cnnl;

struct cnnlReduceStruct : Handle {
  cnnlReduceStruct() : Handle("operator descriptors") {}

  Shape axes;
  cnnlReduceOp_t op = CNNL_REDUCE_ADD;
  Type compute_type = Type::kF32;
  bool only_indices = false;
  double power = 0;
};

namespace {

void Fold(const Reduction& reduction, const std::function<double(std::span<double>)>& function) {
  auto values = Load<double>(reduction.rows);
  std::vector<double> results(reduction.out.count());
  ForEachRow(values, reduction.length, [&](auto row, size_t i) { results[i] = function(row); });
  Store(results, reduction.out);
}

double Least(std::span<double> row) {
  double least = row[0];
  for (const double value : row) least = value < least || std::isnan(value) ? value : least;
  return least;
}

void Norm(const Reduction& reduction, double power) {
  Fold(reduction, [=](std::span<double> row) {
    double sum = 0;
    for (const double value : row) sum += std::pow(std::fabs(value), power);
    return std::pow(sum, 1 / power);
  });
}

// The tensor that the reduction writes. The other is null.
Tensor ResultOf(const cnnlReduceStruct& desc, const Tensor& y, const Tensor& indices) {
  const Tensor& unused = desc.only_indices ? y : indices;
  if (unused.desc != nullptr || unused.data != nullptr) Refuse(unused.name, "must be null");
  return desc.only_indices ? indices : y;
}

}  // namespace

CREATE_AND_DESTROY(ReduceDescriptor)

cnnlStatus_t cnnlSetReduceDescriptor_v2(cnnlReduceDescriptor_t desc, int* axes, int count,
                                        cnnlReduceOp_t op, cnnlDataType_t compute_type,
                                        cnnlNanPropagation_t, cnnlReduceIndices_t indices,
                                        cnnlIndicesType_t, float p) {
  return Status(__func__, [&] {
    RequireLive(desc, "the descriptor");
    Require(axes != nullptr && count > 0, "there are no axes");
    Require(indices == CNNL_REDUCE_NO_INDICES || op == CNNL_REDUCE_MAX, "only MAX has indices");
    Require(op != CNNL_REDUCE_NORMP || (std::isfinite(p) && p != 0 && p != 1 && p != 2),
            "the power of NORMP must be finite, and not 0, 1 or 2");
    desc->axes.assign(axes, axes + count);
    desc->op = op;
    desc->compute_type = ToType(compute_type);
    desc->only_indices = indices == CNNL_REDUCE_ONLY_INDICES;
    desc->power = op == CNNL_REDUCE_NORM1   ? 1
                  : op == CNNL_REDUCE_NORM2 ? 2
                  : op == CNNL_REDUCE_NORMP ? p
                                            : 0;
  });
}

cnnlStatus_t cnnlGetReduceOpWorkspaceSize_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc,
                                             cnnlTensorDescriptor_t y_desc,
                                             cnnlTensorDescriptor_t indices_desc,
                                             cnnlReduceDescriptor_t desc, size_t* size) {
  return Measure(__func__, handle, size, [&] {
    RequireLive(desc, "the descriptor");
    const Tensor result =
        ResultOf(*desc, {y_desc, nullptr, "y"}, {indices_desc, nullptr, "indices"});
    return WorkspaceFor({x_desc, result.desc});
  });
}

cnnlStatus_t cnnlReduce_v2(cnnlHandle_t handle, cnnlReduceDescriptor_t desc,
                           cnnlTensorDescriptor_t x_desc, const void* x, const void* alpha,
                           const void* beta, void* workspace, size_t workspace_size,
                           cnnlTensorDescriptor_t y_desc, void* y,
                           cnnlTensorDescriptor_t indices_desc, void* indices) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    RequireLive(desc, "the descriptor");
    Require(alpha == nullptr && beta == nullptr, "alpha and beta must be null");
    const Array input =
        call.Input(TENSOR(x), desc->power == 0 ? kFloats | Only(Type::kI32) : kFloats);
    Require(desc->compute_type == input.type, "the compute type must be that of x");
    const Tensor result = ResultOf(*desc, TENSOR(y), TENSOR(indices));
    const Array out =
        call.SeparateOutput(result, Only(desc->only_indices ? Type::kI64 : input.type),
                            Described(result.desc, result.name).shape);
    call.Workspace(workspace, workspace_size, WorkspaceFor({x_desc, result.desc}));
    const Reduction reduction = ReductionOver(input, Axes(desc->axes, input), true, out);
    return [reduction, op = desc->op, only_indices = desc->only_indices, power = desc->power] {
      if (only_indices) return ArgMax(reduction);
      if (op == CNNL_REDUCE_ADD) return Sum(reduction);
      if (op == CNNL_REDUCE_MAX) return Max(reduction);
      if (op == CNNL_REDUCE_MIN) return Fold(reduction, Least);
      Norm(reduction, power);
    };
  });
}

cnnlStatus_t cnnlSoftmaxForward(cnnlHandle_t handle, cnnlSoftmaxAlgorithm_t algorithm,
                                cnnlSoftmaxMode_t mode, const void* alpha,
                                cnnlTensorDescriptor_t x_desc, const void* x, const void* beta,
                                cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    Require(algorithm == CNNL_SOFTMAX_ACCURATE, "only ACCURATE is modelled");
    Require(alpha == nullptr && beta == nullptr, "alpha and beta must be null");
    const Array input = call.Input(TENSOR(x), kFloats);
    const Array out = call.OutputLike(TENSOR(y), input);
    Require(input.rank() == 3, "x must have rank 3");
    return [input, out, axis = Axis(mode, input)] { Softmax(input, axis, out); };
  });
}

cnnlStatus_t cnnlGetCumsumWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, int dim,
                                        size_t* size) {
  return Measure(__func__, handle, size, [&] {
    Axis(dim, Described(x_desc, "x"));
    return WorkspaceFor({x_desc});
  });
}

cnnlStatus_t cnnlCumsum_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                           int dim, bool exclusive, bool reverse, cnnlNanPropagation_t,
                           cnnlTensorDescriptor_t y_desc, void* y, void* workspace,
                           size_t workspace_size) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    Require(!exclusive && !reverse, "exclusive and reverse are not supported");
    const Array input = call.Input(TENSOR(x), kNumbers & ~Only(Type::kU8));
    const Array out = call.OutputLike(TENSOR(y), input);
    call.Workspace(workspace, workspace_size, WorkspaceFor({x_desc}));
    return [input, out, axis = Axis(dim, input)] { Cumsum(input, axis, out); };
  });
}

cnnlStatus_t cnnlGetTopKTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc,
                                            int k, int dim, bool,
                                            cnnlTensorDescriptor_t values_desc,
                                            cnnlTensorDescriptor_t indices_desc, size_t* size) {
  return Measure(__func__, handle, size, [&] {
    const Array& values = Described(values_desc, "values");
    Require(values.shape[Axis(dim, values)] == k, "values must have length k");
    return WorkspaceFor({x_desc, values_desc, indices_desc});
  });
}

cnnlStatus_t cnnlTopKTensor_v3(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                               int k, int dim, bool largest, bool sorted, bool stable,
                               void* workspace, size_t workspace_size,
                               cnnlTensorDescriptor_t values_desc, void* values,
                               cnnlTensorDescriptor_t indices_desc, void* indices) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    Require(sorted, "only sorted results are modelled");
    const Array input = call.Input(TENSOR(x), kNumbers);
    Require(k > 0 && k <= input.shape[Axis(dim, input)], "k is out of range");
    const Shape shape = input.Narrow(dim, 0, k).shape;
    const Array kept = call.SeparateOutput(TENSOR(values), Only(input.type), shape);
    const Array order = call.SeparateOutput(TENSOR(indices), Only(Type::kI64), shape);
    call.Workspace(workspace, workspace_size, WorkspaceFor({x_desc, values_desc, indices_desc}));
    return [=] { Sort(input, dim, stable, largest, kept, order); };
  });
}
