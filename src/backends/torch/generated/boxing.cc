#include "backends/torch/generated/boxing.h"

#include <ATen/EmptyTensor.h>

#include "backends/torch/linked.h"
#include "runtime/fail.h"

namespace infini::aten {
namespace {

using ops::detail::AtenArgs;
using ops::detail::Field;

// `Field` also serves to fill argument structs, and so takes none that is const.
void* Members(const AtenArgs& args) { return const_cast<AtenArgs*>(&args); }

struct Boxer {
  at::Tensor Convert(const rt::TensorView& tensor) const {
    if (!on_meta) return ToAten(tensor);
    const std::vector<std::int64_t> sizes(tensor.shape().begin(), tensor.shape().end());
    return at::Tensor(at::detail::empty_meta(sizes, ToAten(tensor.dtype())));
  }

  std::vector<at::Tensor> Convert(const std::vector<rt::TensorView>& tensors) const {
    std::vector<at::Tensor> list;
    list.reserve(tensors.size());
    for (const rt::TensorView& tensor : tensors) list.push_back(Convert(tensor));
    return list;
  }

  c10::List<std::optional<at::Tensor>> Convert(
      const std::vector<std::optional<rt::TensorView>>& tensors) const {
    c10::List<std::optional<at::Tensor>> list;
    for (const auto& tensor : tensors) {
      list.push_back(tensor ? std::optional(Convert(*tensor)) : std::nullopt);
    }
    return list;
  }

  static c10::Scalar Convert(const ops::Number& number) {
    if (number.is_bool()) return number.integer() != 0;
    if (!number.is_integer()) return number.real();
    if (number.real() > 0) return static_cast<std::uint64_t>(number.integer());
    return number.integer();
  }

  at::ScalarType Convert(rt::DataType dtype) const {
    if (rt::ElementSize(dtype) == 0) {
      FailType(name, " must be a DataType, but has the value ", static_cast<int>(dtype));
    }
    return ToAten(dtype);
  }

  template <typename T>
  c10::IValue Convert(const std::optional<T>& value) const {
    return value ? c10::IValue(Convert(*value)) : c10::IValue();
  }

  template <typename T>
  static T Convert(const T& value) {
    return value;
  }

  std::string_view name;
  bool on_meta;
};

}  // namespace

c10::IValue Boxed(const Field& field, const AtenArgs& args, bool on_meta) {
  c10::IValue value;
  VisitMemberType(field, [&]<typename T>(std::type_identity<T>) {
    value = Boxer{field.name, on_meta}.Convert(field.In<T>(Members(args)));
  });
  return value;
}

const rt::TensorView* TensorIn(const Field& field, const AtenArgs& args) {
  return field.Tensors(Members(args)).data();
}

}  // namespace infini::aten
