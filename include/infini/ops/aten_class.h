// What the classes of <infini/ops/aten.h> are made of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "infini/export.h"
#include "infini/ops/field_type.h"
#include "infini/ops/types.h"

namespace infini::ops {

// A scalar that also stays a bool, since ATen's result dtypes depend on that.
class Number : public Scalar {
 public:
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  constexpr Number(T value) : Scalar(value), is_bool_(std::is_same_v<T, bool>) {}
  constexpr Number(Scalar value = 0) : Scalar(value) {}

  constexpr bool is_bool() const { return is_bool_; }

 private:
  bool is_bool_ = false;
};

namespace detail {

// A reference to one argument of a call.
struct AtenArgument {
  AtenArgument(const Tensor& held) : type(FieldType::kTensor), value(&held) {}
  AtenArgument(const std::vector<Tensor>& held) : type(FieldType::kTensorList), value(&held) {}
  AtenArgument(const std::vector<std::optional<Tensor>>& held)
      : type(FieldType::kOptionalTensors), value(&held) {}
  AtenArgument(const std::int64_t& held) : type(FieldType::kInteger), value(&held) {}
  AtenArgument(const std::vector<std::int64_t>& held) : type(FieldType::kIntegers), value(&held) {}
  AtenArgument(const double& held) : type(FieldType::kReal), value(&held) {}
  AtenArgument(const std::vector<double>& held) : type(FieldType::kReals), value(&held) {}
  AtenArgument(const Number& held) : type(FieldType::kNumber), value(&held) {}
  AtenArgument(const bool& held) : type(FieldType::kFlag), value(&held) {}
  AtenArgument(const std::vector<bool>& held) : type(FieldType::kFlags), value(&held) {}
  AtenArgument(const std::string& held) : type(FieldType::kText), value(&held) {}
  AtenArgument(const DataType& held) : type(FieldType::kDataType), value(&held) {}

  template <typename T>
  AtenArgument(const std::optional<T>& held)
      : type(AtenArgument(T()).type), optional(true), value(&held) {}

  FieldType type;
  bool optional = false;
  const void* value;
};

// Runs the overload that has the types of `arguments`.
INFINI_EXPORT void InvokeAten(std::string_view name, std::initializer_list<AtenArgument> arguments,
                              const Handle& handle, const Config& config, Mode mode);

INFINI_EXPORT std::vector<std::size_t> ActiveAtenSlots(std::string_view name, Device::Type type);

template <typename Op, typename Signature>
class AtenMethods;

template <typename Op, typename... Parameters>
class AtenMethods<Op, void(Parameters...)> {
 public:
  static void Call(const Handle& handle, const Config& config, const Parameters&... arguments) {
    InvokeAten(Op::kName, {arguments...}, handle, config, Mode::kCall);
  }
  static void Call(const Parameters&... arguments) { Call(Handle(), Config(), arguments...); }

  static std::unique_ptr<Op> Make(const Config& config, const Parameters&... arguments) {
    InvokeAten(Op::kName, {arguments...}, Handle(), config, Mode::kPlan);
    return std::make_unique<Op>();
  }
  static std::unique_ptr<Op> Make(const Parameters&... arguments) {
    return Make(Config(), arguments...);
  }

  void operator()(const Handle& handle, const Parameters&... arguments) const {
    InvokeAten(Op::kName, {arguments...}, handle, Config(), Mode::kPlannedCall);
  }
  void operator()(const Parameters&... arguments) const { (*this)(Handle(), arguments...); }
};

// The members of a native operator's class. A template, so that only those in use are compiled.
template <typename Op, typename... Signatures>
class AtenClass : public AtenMethods<Op, Signatures>... {
 public:
  using AtenMethods<Op, Signatures>::Call...;
  using AtenMethods<Op, Signatures>::Make...;
  using AtenMethods<Op, Signatures>::operator()...;

  static std::vector<std::size_t> active_implementation_indices(Device::Type type) {
    return ActiveAtenSlots(Op::kName, type);
  }
  static void clear_cache() {}
  std::size_t workspace_size_in_bytes() const { return 0; }
};

}  // namespace detail
}  // namespace infini::ops
