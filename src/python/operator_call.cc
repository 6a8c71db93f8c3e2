#include "python/operator_call.h"

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "infini/ops/aten_class.h"
#include "ops/argument_struct.h"
#include "python/gil.h"
#include "python/tensor_import.h"
#include "python/torch_threads.h"
#include "python/values.h"

namespace infini::python {
namespace {

using ops::detail::Field;
using ops::detail::FieldType;
using ops::detail::Parameter;
using ops::detail::Schema;

// Smaller calls take microseconds, while getting the GIL back from a busy thread takes
// milliseconds.
constexpr std::size_t kElementsOfLongWork = std::size_t{1} << 14;

bool ParseFlag(nb::handle value, std::string_view name) { return ParseInteger(value, name) != 0; }

ops::Number ParseNumberOrFlag(nb::handle value, std::string_view name) {
  if (NumberKindOf(value) == NumberKind::kFlag) return ParseFlag(value, name);
  return ParseScalar(value, name);
}

// Converts a matched call's values into the argument struct.
class Binder {
 public:
  explicit Binder(const Schema& schema) : args_(schema) {}

  void Bind(const MatchedCall& call) {
    const std::span<const Parameter> parameters = call.overload->parameters;
    std::uint64_t read_only = 0;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (call.values[i] == nullptr || call.values[i] == Py_None) continue;
      if (Store(parameters[i], call.values[i]) == Access::kReadOnly) read_only |= 1ULL << i;
    }
    // Whether a tensor is written can depend on a later argument.
    for (std::size_t i = 0; read_only != 0; ++i, read_only >>= 1) {
      if ((read_only & 1) != 0 && parameters[i].field->IsWritten(args())) {
        FailReadOnly(parameters[i].name);
      }
    }
  }

  void* args() { return args_.get(); }
  TensorImports& tensors() { return tensors_; }
  bool IsLongWork() const { return elements_ >= kElementsOfLongWork; }

 private:
  template <typename T>
  T& Member(const Field& field, T value) {
    if (field.optional) return field.In<std::optional<T>>(args()).emplace(std::move(value));
    return field.In<T>(args()) = std::move(value);
  }

  Access Import(nb::handle value, std::string_view name, ops::Tensor& tensor) {
    const Access access = tensors_.Import(value, name, tensor);
    elements_ += tensor.numel();
    return access;
  }

  Access StoreTensorList(const Parameter& parameter, nb::handle value) {
    const nb::tuple items = ItemsOf(value);
    auto& tensors = Member(*parameter.field, std::vector<ops::Tensor>(items.size()));
    Access access = Access::kWritable;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (Import(items[i], parameter.name, tensors[i]) == Access::kReadOnly) {
        access = Access::kReadOnly;
      }
    }
    return access;
  }

  void StoreOptionalTensors(const Parameter& parameter, nb::handle value) {
    const nb::tuple items = ItemsOf(value);
    auto& tensors = parameter.field->In<std::vector<std::optional<ops::Tensor>>>(args());
    tensors.resize(items.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!items[i].is_none()) Import(items[i], parameter.name, tensors[i].emplace());
    }
  }

  template <typename T>
  void StoreList(const Parameter& parameter, nb::handle value,
                 T (*parse)(nb::handle, std::string_view)) {
    auto& list = Member(*parameter.field, std::vector<T>());
    for (const nb::handle item : ItemsOf(value))
      list.push_back(parse(Unboxed(item), parameter.name));
  }

  Access Store(const Parameter& parameter, nb::handle value) {
    const Field& field = *parameter.field;
    const std::string_view name = parameter.name;
    switch (field.type) {
      case FieldType::kTensor:
        return Import(value, name,
                      field.optional ? field.In<std::optional<ops::Tensor>>(args()).emplace()
                                     : field.In<ops::Tensor>(args()));
      case FieldType::kTensorList:
        return StoreTensorList(parameter, value);
      case FieldType::kOptionalTensors:
        StoreOptionalTensors(parameter, value);
        break;
      case FieldType::kInteger:
        Member(field, ParseInteger(Unboxed(value), name));
        break;
      case FieldType::kIntegers:
        StoreList<std::int64_t>(parameter, value, ParseInteger);
        break;
      case FieldType::kReals:
        StoreList(parameter, value, ParseReal);
        break;
      case FieldType::kFlags:
        StoreList(parameter, value, ParseFlag);
        break;
      case FieldType::kNumber:
        Member(field, ParseNumberOrFlag(Unboxed(value), name));
        break;
      case FieldType::kReal:
        Member(field, ParseReal(Unboxed(value), name));
        break;
      case FieldType::kScalar:
        Member(field, ParseScalar(Unboxed(value), name));
        break;
      case FieldType::kFlag:
        Member(field, ParseFlag(Unboxed(value), name));
        break;
      case FieldType::kText:
        Member(field, std::string(Utf8Of(value)));
        break;
      case FieldType::kDataType:
        Member(field, ParseDataType(value, name));
        break;
    }
    return Access::kWritable;
  }

  ops::detail::ArgumentStruct args_;
  TensorImports tensors_;
  std::size_t elements_ = 0;
};

bool IsGiven(PyObject* value) { return value != nullptr && value != Py_None; }

// `InNameOf`, for the errors of binding too.
template <typename Body>
void WithName(const Schema& schema, const Body& body) {
  try {
    ops::detail::InNameOf(schema, body);
  } catch (const NotATensor& error) {
    throw NotATensor(Concat(schema.name, ": ", error.what()));
  }
}

void Call(const Schema& named, const CallArguments& arguments, ops::detail::Mode mode) {
  MatchedCall call;
  WithName(named, [&] { MatchOverload(named, arguments, call); });
  const Schema& schema = call.overload->schema != nullptr ? *call.overload->schema : named;
  Binder binder(schema);
  ops::Handle handle;
  ops::Config config;
  WithName(schema, [&] {
    if (mode != ops::detail::Mode::kCall &&
        (call.stream != nullptr || call.implementation_index != nullptr)) {
      FailType("a plan takes no keyword '",
               call.stream != nullptr ? "stream" : "implementation_index",
               "'; call the function instead");
    }
    binder.Bind(call);
    handle.set_stream(IsGiven(call.stream) ? ParsePointer(call.stream, "stream")
                                           : binder.tensors().CurrentStream());
    if (IsGiven(call.implementation_index)) {
      config.set_implementation_index(ParseInteger(
          call.implementation_index, "implementation_index", 0, ops::detail::kSlotCount - 1));
    }
  });
  std::optional<TorchThreadsLoan> loan;
  std::optional<ReleasedGil> released;
  if (binder.IsLongWork() && mode != ops::detail::Mode::kPlan) {
    binder.tensors().PinStorages();
    if (binder.tensors().has_torch_tensor()) loan.emplace();
    released.emplace();
  }
  ops::detail::Invoke(schema, binder.args(), handle, config, mode);
  released.reset();
  // A meta kernel written in Python leaves its exception set, though the call did without it.
  if (schema.aten != nullptr) PyErr_Clear();
}

}  // namespace

PyObject* CallOperator(const Schema& schema, const CallArguments& arguments,
                       ops::detail::Mode mode) {
  try {
    Call(schema, arguments, mode);
    Py_RETURN_NONE;
  } catch (const std::exception&) {
    RaiseCurrentException();
    return nullptr;
  }
}

}  // namespace infini::python
