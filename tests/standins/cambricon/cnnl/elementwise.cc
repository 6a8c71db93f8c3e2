// Operators whose every output element depends on one element of each input.
#include <cmath>

#include "calls.h"

using namespace standin;
using namespace standin::cnnl;

struct cnnlOpTensorStruct : Handle {
  cnnlOpTensorStruct() : Handle("operator descriptors") {}

  cnnlOpTensorDesc_t op = CNNL_OP_TENSOR_ADD;
  std::optional<Type> compute_type;
};

struct cnnlActivationStruct : Attributes {};

namespace {

template <typename Number, typename Function>
void Combine(const Array& a, const Array& b, const Array& out, const Function& function) {
  auto values = Load<Number>(a.Broadcast(out.shape));
  const auto others = Load<Number>(b.Broadcast(out.shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = function(values[i], others[i]);
  Store(values, out);
}

Work Map(Operands& call, const Tensor& x, const Tensor& y, Types types, double (*real)(double),
         int64_t (*whole)(int64_t) = nullptr) {
  const Array from = call.Input(x, types);
  const Array to = call.OutputLike(y, from);
  return [=] { MapElements(from, to, real, whole); };
}

auto FunctionOf(const Attributes& desc) -> double (*)(double) {
  Require(desc.Get(CNNL_ACTIVATION_PREFERENCE) == CNNL_COMPUTATION_HIGH_PRECISION,
          "only HIGH_PRECISION keeps the precision of the input");
  Require(desc.Get(CNNL_ACTIVATION_NAN_PROP) == CNNL_PROPAGATE_NAN, "NaN must be propagated");
  switch (desc.Get(CNNL_ACTIVATION_MODE).value_or(-1)) {
    case CNNL_ACTIVATION_SIGMOID:
      return Sigmoid;
    case CNNL_ACTIVATION_SILU:
      return Silu;
    case CNNL_ACTIVATION_TANH:
      return std::tanh;
    case CNNL_ACTIVATION_GELU:
      Require(desc.Get(CNNL_ACTIVATION_APPROXIMATE).has_value(), "APPROXIMATE has not been set");
      return desc.Get(CNNL_ACTIVATION_APPROXIMATE) == 0 ? Gelu : TanhGelu;
    default:
      Refuse("the mode", "has not been set");
  }
}

}  // namespace

CREATE_AND_DESTROY(OpTensorDescriptor)
CREATE_AND_DESTROY(ActivationDescriptor)

cnnlStatus_t cnnlSetOpTensorDescriptor(cnnlOpTensorDescriptor_t desc, cnnlOpTensorDesc_t op,
                                       cnnlDataType_t compute_type, cnnlNanPropagation_t) {
  return Status(__func__, [&] {
    RequireLive(desc, "the descriptor");
    desc->op = op;
    desc->compute_type = ToType(compute_type);
  });
}

cnnlStatus_t cnnlGetOpTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a_desc,
                                          cnnlTensorDescriptor_t b_desc,
                                          cnnlTensorDescriptor_t c_desc, size_t* size) {
  return Measure(__func__, handle, size, [&] { return WorkspaceFor({a_desc, b_desc, c_desc}); });
}

cnnlStatus_t cnnlOpTensor(cnnlHandle_t handle, cnnlOpTensorDescriptor_t desc, const void* alpha1,
                          cnnlTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                          cnnlTensorDescriptor_t b_desc, const void* b, void* workspace,
                          size_t workspace_size, const void* beta, cnnlTensorDescriptor_t c_desc,
                          void* c) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    RequireLive(desc, "the descriptor");
    const Array x = call.Input(TENSOR(a), kFloats | kIndices);
    const Array y = call.Input(TENSOR(b), Only(x.type));
    const Array out = call.Output(TENSOR(c), Only(x.type), BroadcastShapes(x.shape, y.shape));
    const Type type = ComputeType(x.type);
    Require(desc->compute_type == type, "the compute type must be float, or that of the integers");
    const Value p = HostValue(alpha1, "alpha1", type);
    const Value q = HostValue(alpha2, "alpha2", type);
    Require(HostValue(beta, "beta", type).real == 0, "only a beta of 0 is modelled");
    call.Workspace(workspace, workspace_size, WorkspaceFor({a_desc, b_desc, c_desc}));
    const auto run = [=, add = desc->op == CNNL_OP_TENSOR_ADD]<typename Number>(Number s,
                                                                                Number t) {
      Combine<Number>(x, y, out,
                      [=](Number u, Number v) { return add ? s * u + t * v : (s * u) * (t * v); });
    };
    // Integers are combined unsigned, so that they wrap.
    return [=] {
      if (IsFloat(type)) return run(static_cast<float>(p.real), static_cast<float>(q.real));
      run(static_cast<uint64_t>(p.whole), static_cast<uint64_t>(q.whole));
    };
  });
}

cnnlStatus_t cnnlSetActivationDescAttr(cnnlActivationDescriptor_t desc,
                                       cnnlActivationDescAttribute_t attribute, const void* value,
                                       size_t size) {
  return Status(__func__, [&] {
    RequireLive(desc, "the descriptor");
    desc->Set(attribute, value, size,
              attribute == CNNL_ACTIVATION_APPROXIMATE ? Type::kBool : Type::kI32);
  });
}

cnnlStatus_t cnnlActivationForward(cnnlHandle_t handle, cnnlActivationDescriptor_t desc,
                                   const void* alpha, cnnlTensorDescriptor_t x_desc, const void* x,
                                   const void* beta, cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) {
    RequireLive(desc, "the descriptor");
    Require(alpha == nullptr && beta == nullptr, "alpha and beta must be null");
    return Map(call, TENSOR(x), TENSOR(y), kFloats, FunctionOf(*desc));
  });
}

cnnlStatus_t cnnlAbs(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                     cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) {
    return Map(call, TENSOR(x), TENSOR(y), kFloats | Only(Type::kI32), std::fabs, Magnitude);
  });
}

cnnlStatus_t cnnlRsqrt(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                       cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle,
                [&](Operands& call) { return Map(call, TENSOR(x), TENSOR(y), kFloats, Rsqrt); });
}

cnnlStatus_t cnnlLog(cnnlHandle_t handle, cnnlLogBase_t base, cnnlTensorDescriptor_t x_desc,
                     const void* x, cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) {
    Require(base == CNNL_LOG_E, "the base must be E");
    return Map(call, TENSOR(x), TENSOR(y), kFloats, std::log);
  });
}

cnnlStatus_t cnnlClip_v2(cnnlHandle_t handle, cnnlPointerMode_t mode, cnnlTensorDescriptor_t x_desc,
                         const void* x, const void* min, const void* max,
                         cnnlTensorDescriptor_t y_desc, void* y) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    Require(mode == CNNL_POINTER_MODE_HOST, "the pointer mode must be HOST");
    const Array from = call.Input(TENSOR(x), kFloats | kIndices);
    const Array to = call.OutputLike(TENSOR(y), from);
    const Value low = HostValue(min, "min", from.type);
    const Value high = HostValue(max, "max", from.type);
    Require(low.real <= high.real, "min is above max");
    return [=] { Clamp(from, low, high, to); };
  });
}

cnnlStatus_t cnnlGetLogicOpWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a_desc,
                                         cnnlTensorDescriptor_t b_desc,
                                         cnnlTensorDescriptor_t c_desc, size_t* size) {
  return Measure(__func__, handle, size, [&] { return WorkspaceFor({a_desc, b_desc, c_desc}); });
}

cnnlStatus_t cnnlLogicOp(cnnlHandle_t handle, cnnlLogicOp_t op, cnnlTensorDescriptor_t a_desc,
                         const void* a, cnnlTensorDescriptor_t b_desc, const void* b,
                         void* workspace, size_t workspace_size, cnnlTensorDescriptor_t c_desc,
                         void* c) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    Require(op == CNNL_LOGIC_OP_LT, "only LT is modelled");
    const Array x = call.Input(TENSOR(a), kAnyType);
    const Array y = call.Input(TENSOR(b), Only(x.type));
    const Array out = call.Output(TENSOR(c), Only(Type::kBool), BroadcastShapes(x.shape, y.shape));
    call.Workspace(workspace, workspace_size, WorkspaceFor({a_desc, b_desc, c_desc}));
    return [=] {
      IsFloat(x.type) ? Combine<float>(x, y, out, std::less())
                      : Combine<int64_t>(x, y, out, std::less());
    };
  });
}

cnnlStatus_t cnnlGetSelectV2WorkspaceSize(cnnlHandle_t handle,
                                          cnnlTensorDescriptor_t condition_desc,
                                          cnnlTensorDescriptor_t a_desc,
                                          cnnlTensorDescriptor_t b_desc, size_t* size) {
  return Measure(__func__, handle, size,
                 [&] { return WorkspaceFor({condition_desc, a_desc, b_desc}); });
}

cnnlStatus_t cnnlSelectV2(cnnlHandle_t handle, cnnlTensorDescriptor_t condition_desc,
                          const bool* condition, cnnlTensorDescriptor_t a_desc, const void* a,
                          cnnlTensorDescriptor_t b_desc, const void* b, void* workspace,
                          size_t workspace_size, cnnlTensorDescriptor_t c_desc, void* c) {
  return Launch(__func__, handle, [&](Operands& call) -> Work {
    const Array mask = call.Input(TENSOR(condition), Only(Type::kBool));
    const Array x = call.Input(TENSOR(a), kAnyType);
    const Array y = call.Input(TENSOR(b), Only(x.type));
    const Array out = call.Output(TENSOR(c), Only(x.type),
                                  BroadcastShapes(mask.shape, BroadcastShapes(x.shape, y.shape)));
    call.Workspace(workspace, workspace_size, WorkspaceFor({condition_desc, a_desc, b_desc}));
    return [=] {
      const Bytes chosen = Packed(Mapped(mask).Broadcast(out.shape));
      size_t i = 0;
      const auto choose = [&](auto u, auto v) { return chosen[i++] != std::byte{} ? u : v; };
      IsFloat(x.type) ? Combine<float>(x, y, out, choose) : Combine<int64_t>(x, y, out, choose);
    };
  });
}
