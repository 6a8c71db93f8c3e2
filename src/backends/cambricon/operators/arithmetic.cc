#include "backends/cambricon/operators/arithmetic.h"

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/vendor/kernels.h"
#include "runtime/dtypes.h"

namespace infini::cambricon {
namespace {

using ops::vendor::Map;

Tensor Wide(Steps& steps, const Tensor& x) { return steps.Dense(x, Widened(x.dtype())); }

// With as many axes as the result that it broadcasts to.
Described Beside(Tensor x, const Tensor& out) {
  while (x.ndim() < out.ndim()) x = rt::Unsqueeze(x, 0);
  return Described(x);
}

// `call(both, x, y)` gets one descriptor for the input and the result, and their addresses.
template <typename Call>
Tensor Unary(Steps& steps, const Tensor& input, const Tensor& out, const Call& call) {
  Map(steps, std::array{input}, out, out.dtype(),
      [&](const auto& x, const Tensor& y) { call(Described(y).get(), x[0].data(), y.data()); });
  return out;
}

Tensor Combine(Steps& steps, cnnlOpTensorDesc_t operation, const Tensor& a, const Tensor& b,
               Scalar alpha, const Tensor& out) {
  const DataType dtype = Widened(out.dtype());
  const DataType sum_dtype = rt::IsFloat(dtype) ? DataType::kFloat32 : dtype;
  const std::uint64_t one = Encoded(sum_dtype, 1);
  const std::uint64_t factor = Encoded(sum_dtype, alpha);
  const std::uint64_t zero = Encoded(sum_dtype, 0);
  const auto settings = INFINI_CNNL_OBJECT(OpTensorDescriptor);
  INFINI_CNNL(cnnlSetOpTensorDescriptor, settings.get(), operation, TypeOf(sum_dtype),
              CNNL_NOT_PROPAGATE_NAN);
  const std::array inputs{Wide(steps, a), Wide(steps, b)};
  Map(steps, inputs, out, dtype, [&](const auto& x, const Tensor& y) {
    const Described first = Beside(x[0], y);
    const Described second = Beside(x[1], y);
    const Described result(y);
    std::size_t size = 0;
    INFINI_CNNL(cnnlGetOpTensorWorkspaceSize, steps.handle(), first.get(), second.get(),
                result.get(), &size);
    INFINI_CNNL(cnnlOpTensor, steps.handle(), settings.get(), &one, first.get(), x[0].data(),
                &factor, second.get(), x[1].data(), steps.Workspace(size), size, &zero,
                result.get(), y.data());
  });
  return out;
}

}  // namespace

DataType Widened(DataType dtype) {
  return rt::IsFloat(dtype) || dtype == DataType::kInt64 ? dtype : DataType::kInt32;
}

Tensor Add(Steps& steps, const Tensor& a, const Tensor& b, Scalar alpha, const Tensor& out) {
  return Combine(steps, CNNL_OP_TENSOR_ADD, a, b, alpha, out);
}

Tensor Mul(Steps& steps, const Tensor& a, const Tensor& b, const Tensor& out) {
  return Combine(steps, CNNL_OP_TENSOR_MUL, a, b, 1, out);
}

Tensor Less(Steps& steps, const Tensor& a, const Tensor& b, const Tensor& out) {
  const std::array inputs{Wide(steps, a), Wide(steps, b)};
  Map(steps, inputs, out, DataType::kBool, [&](const auto& x, const Tensor& y) {
    const Described first = Beside(x[0], y);
    const Described second = Beside(x[1], y);
    const Described result(y);
    std::size_t size = 0;
    INFINI_CNNL(cnnlGetLogicOpWorkspaceSize, steps.handle(), first.get(), second.get(),
                result.get(), &size);
    INFINI_CNNL(cnnlLogicOp, steps.handle(), CNNL_LOGIC_OP_LT, first.get(), x[0].data(),
                second.get(), x[1].data(), steps.Workspace(size), size, result.get(), y.data());
  });
  return out;
}

Tensor Where(Steps& steps, const Tensor& condition, const Tensor& a, const Tensor& b,
             const Tensor& out) {
  const std::array inputs{condition, Wide(steps, a), Wide(steps, b)};
  Map(steps, inputs, out, Widened(out.dtype()), [&](const auto& x, const Tensor& y) {
    const Described choice = Beside(x[0], y);
    const Described first = Beside(x[1], y);
    const Described second = Beside(x[2], y);
    std::size_t size = 0;
    INFINI_CNNL(cnnlGetSelectV2WorkspaceSize, steps.handle(), choice.get(), first.get(),
                second.get(), &size);
    INFINI_CNNL(cnnlSelectV2, steps.handle(), choice.get(), static_cast<bool*>(x[0].data()),
                first.get(), x[1].data(), second.get(), x[2].data(), steps.Workspace(size), size,
                Described(y).get(), y.data());
  });
  return out;
}

Tensor Abs(Steps& steps, const Tensor& x, const Tensor& out) {
  return Unary(steps, x, out, [&](cnnlTensorDescriptor_t both, void* from, void* to) {
    INFINI_CNNL(cnnlAbs, steps.handle(), both, from, both, to);
  });
}

Tensor Rsqrt(Steps& steps, const Tensor& x, const Tensor& out) {
  return Unary(steps, x, out, [&](cnnlTensorDescriptor_t both, void* from, void* to) {
    INFINI_CNNL(cnnlRsqrt, steps.handle(), both, from, both, to);
  });
}

Tensor Log(Steps& steps, const Tensor& x, const Tensor& out) {
  return Unary(steps, x, out, [&](cnnlTensorDescriptor_t both, void* from, void* to) {
    INFINI_CNNL(cnnlLog, steps.handle(), CNNL_LOG_E, both, from, both, to);
  });
}

Tensor Activate(Steps& steps, cnnlActivationMode_t mode, const Tensor& x, const Tensor& out,
                bool approximate) {
  const auto settings = INFINI_CNNL_OBJECT(ActivationDescriptor);
  const auto set = [&](cnnlActivationDescAttribute_t attribute, auto value) {
    INFINI_CNNL(cnnlSetActivationDescAttr, settings.get(), attribute, &value, sizeof value);
  };
  set(CNNL_ACTIVATION_MODE, mode);
  set(CNNL_ACTIVATION_PREFERENCE, CNNL_COMPUTATION_HIGH_PRECISION);
  set(CNNL_ACTIVATION_NAN_PROP, CNNL_PROPAGATE_NAN);
  set(CNNL_ACTIVATION_APPROXIMATE, approximate);
  return Unary(steps, x, out, [&](cnnlTensorDescriptor_t both, void* from, void* to) {
    INFINI_CNNL(cnnlActivationForward, steps.handle(), settings.get(), nullptr, both, from, nullptr,
                both, to);
  });
}

Tensor Reduce(Steps& steps, cnnlReduceOp_t operation, const Tensor& rows, const Tensor& out,
              float power) {
  const bool locates = out.dtype() == DataType::kInt64;
  const auto settings = INFINI_CNNL_OBJECT(ReduceDescriptor);
  int axis = 1;
  // torch_mlu passes this mode for `amax` and `argmax`, in which NaN wins too.
  INFINI_CNNL(cnnlSetReduceDescriptor_v2, settings.get(), &axis, 1, operation, TypeOf(rows.dtype()),
              CNNL_NOT_PROPAGATE_NAN, locates ? CNNL_REDUCE_ONLY_INDICES : CNNL_REDUCE_NO_INDICES,
              CNNL_64BIT_INDICES, power);
  const Described input(rows);
  const Described column(out);
  cnnlTensorDescriptor_t values = locates ? nullptr : column.get();
  cnnlTensorDescriptor_t positions = locates ? column.get() : nullptr;
  std::size_t size = 0;
  INFINI_CNNL(cnnlGetReduceOpWorkspaceSize_v2, steps.handle(), input.get(), values, positions,
              settings.get(), &size);
  INFINI_CNNL(cnnlReduce_v2, steps.handle(), settings.get(), input.get(), rows.data(), nullptr,
              nullptr, steps.Workspace(size), size, values, locates ? nullptr : out.data(),
              positions, locates ? out.data() : nullptr);
  return out;
}

}  // namespace infini::cambricon
