// The one kernel of all generated operators.
//
// ATen resizes an output of the wrong shape, which a view of the caller's memory cannot follow. So
// it is given the caller's outputs only once they are known to be right. Otherwise it allocates
// its results, which are checked and then copied.
#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <unordered_map>

#include "backends/torch/generated/boxing.h"
#include "backends/torch/generated/preconditions.h"
#include "backends/torch/linked.h"
#include "backends/torch/parts.h"
#include "ops/kernel.h"
#include "runtime/fail.h"

namespace infini::aten {
namespace {

using ops::detail::AtenArgs;
using ops::detail::AtenOverload;
using ops::detail::AtenParameter;
using ops::detail::AtenRole;
using ops::detail::FieldType;
using Stack = std::vector<c10::IValue>;

// Below this a copy costs less than a meta kernel, many of which are written in Python.
constexpr std::size_t kBytesWorthSaving = std::size_t{4} << 20;

c10::OperatorHandle FindOperator(std::string_view schema) {
  const std::size_t dot = std::min(schema.find('.'), schema.size());
  const std::string overload(schema.substr(std::min(dot + 1, schema.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(
      Concat("aten::", schema.substr(0, dot)).c_str(), overload.c_str());
}

// An overload, as the dispatcher knows it.
struct Target {
  explicit Target(const AtenOverload& overload)
      : op(FindOperator(overload.schema)), preconditions(overload) {
    if (*overload.functional != '\0') functional = FindOperator(overload.functional);
  }

  c10::OperatorHandle op;
  std::optional<c10::OperatorHandle> functional;
  Preconditions preconditions;
  // A bit for each dtype that, as that of every input, has been seen to be the result's.
  std::uint64_t kept_dtypes = 0;
};

Target& TargetOf(const AtenOverload& overload) {
  thread_local std::unordered_map<const AtenOverload*, Target> targets;
  return targets.try_emplace(&overload, overload).first->second;
}

struct Written {
  const AtenParameter* parameter;
  const rt::TensorView* view;
};

void CheckResult(const Written& written, const at::Tensor& result) {
  const char* name = written.parameter->name;
  if (result.layout() != at::kStrided || result.is_nested() || result.is_complex() ||
      result.is_quantized()) {
    Fail(Error::Kind::kNotSupported, name, " cannot hold the result, which is a ",
         result.toString(), ": only dense tensors of real numbers are supported");
  }
  if (const rt::TensorView::Shape shape(result.sizes()); shape != written.view->shape()) {
    FailValue(name, " must have shape ", shape, ", but has shape ", written.view->shape());
  }
  if (result.scalar_type() != ToAten(written.view->dtype())) {
    FailType(name, " must have dtype ", c10::getDtypeNames(result.scalar_type()).first,
             ", but has dtype ", written.view->dtype());
  }
}

class Call {
 public:
  explicit Call(const AtenArgs& args) : args_(args), target_(TargetOf(*args.overload)) {
    for (std::size_t i = 0; i < args.fields.size(); ++i) {
      const AtenParameter& parameter = args.overload->parameters[i];
      is_copied_ |= parameter.role == AtenRole::kCopied;
      if (args.fields[i].written == nullptr) continue;
      if (const rt::TensorView* view = TensorIn(args.fields[i], args)) {
        (parameter.role == AtenRole::kOutput ? outputs_ : updated_).push_back({&parameter, view});
        written_bytes_ += view->numel() * view->element_size();
      }
    }
  }

  // With several outputs, meta kernels and real ones differ on those that a call does not use.
  void Check() const {
    if (outputs_.size() != 1) return;
    if (const std::optional<Stack> results = MetaResults()) CheckResults(*results);
  }

  void Run() {
    Stack stack = Inputs(false);
    const std::uint64_t dtype = PointwiseDtypeBit(stack);
    const bool is_direct = (target_.kept_dtypes & dtype) != 0 || MetaConfirmsLargeOutputs();
    // A copy keeps an error from leaving a tensor half updated.
    c10::SmallVector<at::Tensor, 2> updates;
    for (const Written& written : updated_) {
      c10::IValue& value = stack[written.parameter->position];
      if (!outputs_.empty() || written_bytes_ < kBytesWorthSaving) value = value.toTensor().clone();
      updates.push_back(value.toTensor());
    }
    const Stack results = is_direct ? IntoOutputs(std::move(stack)) : Results(std::move(stack));
    CheckResults(results);
    for (std::size_t i = 0; i < updates.size(); ++i) CheckResult(updated_[i], updates[i]);
    target_.kept_dtypes |= dtype;

    for (std::size_t i = 0; i < updates.size(); ++i) Store(*updated_[i].view, updates[i]);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const at::Tensor& result = results[i].toTensor();
      if (!result.defined() || (is_direct && result.is_contiguous())) continue;
      Store(*outputs_[i].view, is_direct ? result.clone() : result);
    }
  }

 private:
  // The schema's arguments up to its outputs. Those that we do not offer are None.
  Stack Inputs(bool on_meta) const {
    const std::size_t count = target_.op.schema().arguments().size();
    Stack stack;
    stack.reserve(count);
    stack.resize(is_copied_ ? count : count - outputs_.size());
    for (std::size_t i = 0; i < args_.fields.size(); ++i) {
      const AtenParameter& parameter = args_.overload->parameters[i];
      if (parameter.role == AtenRole::kOutput) continue;
      stack[parameter.position] = Boxed(args_.fields[i], args_, on_meta);
    }
    target_.preconditions.Check(target_.op.schema(), stack);
    return stack;
  }

  // One new tensor for each output.
  Stack Results(Stack stack) const {
    if (target_.functional) {
      target_.functional->callBoxed(stack);
      return stack;
    }
    Stack results;
    const at::Tensor first = stack[0].isTensor() ? stack[0].toTensor() : stack[0].toTensorList()[0];
    for (const Written& output : outputs_) {
      const at::ScalarType dtype = ToAten(output.view->dtype());
      if (is_copied_) {
        // Division takes integers to reals.
        const bool widens = !first.is_floating_point() && at::isFloatingType(dtype);
        results.push_back(stack[0] = widens ? first.to(dtype) : first.clone());
      } else {
        results.push_back(stack.emplace_back(first.new_empty({0}, dtype)));
      }
    }
    target_.op.callBoxed(stack);
    return results;
  }

  Stack IntoOutputs(Stack stack) const {
    Stack results;
    for (const Written& output : outputs_) {
      results.push_back(stack.emplace_back(ToAten(*output.view)));
    }
    target_.op.callBoxed(stack);
    return results;
  }

  // An undefined result is one that the call did not ask for.
  void CheckResults(const Stack& results) const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (results[i].toTensor().defined()) CheckResult(outputs_[i], results[i].toTensor());
    }
  }

  // Nothing if there is no meta kernel, or it refuses: the real one has the last word.
  std::optional<Stack> MetaResults() const {
    if (target_.functional && (target_.functional->hasTag(at::Tag::dynamic_output_shape) ||
                               target_.functional->hasTag(at::Tag::data_dependent_output))) {
      return std::nullopt;
    }
    try {
      return Results(Inputs(true));
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  // Not every kernel honours an output's strides, and a generated one makes a temporary itself.
  bool CanWriteOutputs() const {
    return target_.functional && !target_.op.hasTag(at::Tag::generated) &&
           std::ranges::all_of(outputs_, [](const Written& w) { return w.view->IsContiguous(); });
  }

  bool MetaConfirmsLargeOutputs() const {
    if (written_bytes_ < kBytesWorthSaving || !CanWriteOutputs()) return false;
    const std::optional<Stack> results = MetaResults();
    const auto fits = [](const c10::IValue& result, const Written& output) {
      return result.isTensor() && result.toTensor().defined() &&
             result.toTensor().scalar_type() == ToAten(output.view->dtype()) &&
             std::ranges::equal(result.toTensor().sizes(), output.view->shape());
    };
    return results && std::ranges::equal(*results, outputs_, fits);
  }

  // The bit of the one floating dtype of an elementwise call whose output has the broadcast shape.
  // Such a call needs no meta kernel, and cannot fail midway. 0 for any other call.
  std::uint64_t PointwiseDtypeBit(const Stack& inputs) const {
    if (outputs_.size() != 1 || !target_.op.hasTag(at::Tag::pointwise) || !CanWriteOutputs() ||
        std::ranges::count(args_.fields, FieldType::kDataType, &ops::detail::Field::type) != 0) {
      return 0;
    }
    const rt::TensorView& out = *outputs_[0].view;
    const at::ScalarType dtype = ToAten(out.dtype());
    at::DimVector shape;
    for (const c10::IValue& input : inputs) {
      if (!input.isTensor()) continue;
      if (input.toTensor().scalar_type() != dtype) return 0;
      shape = at::infer_size_dimvector(shape, input.toTensor().sizes());
    }
    const bool fits = at::isFloatingType(dtype) && std::ranges::equal(shape, out.shape());
    return fits ? std::uint64_t{1} << static_cast<int>(out.dtype()) : 0;
  }

  const AtenArgs& args_;
  Target& target_;
  c10::SmallVector<Written, 4> outputs_;
  c10::SmallVector<Written, 4> updated_;
  std::size_t written_bytes_ = 0;
  bool is_copied_ = false;
};

void RunGenerated(const AtenArgs& args, rt::Launch& launch) {
  Run(launch, [&] { args.is_plan ? Call(args).Check() : Call(args).Run(); });
}

}  // namespace

void AddGeneratedKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<RunGenerated>());
}

}  // namespace infini::aten
