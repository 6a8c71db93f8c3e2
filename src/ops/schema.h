// The schema at run time: what generic code (dispatch, the Python binding) knows of an operator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/ops/field_type.h"
#include "infini/ops/types.h"

namespace infini::ops::detail {

struct AtenOverload;
struct Schema;

struct Field {
  std::string_view name;
  FieldType type;
  std::size_t offset;
  // The member is a `std::optional` of its type.
  bool optional;
  // Whether this call writes the tensor; it may depend on other arguments. Null if none does.
  bool (*written)(const void* args);
  // This tensor may be on the CPU whatever the call's device.
  bool host;
  // Kernels cope when this input is the very same view as an output.
  bool in_place;

  bool IsWritten(const void* args) const { return written != nullptr && written(args); }

  template <typename T>
  T& In(void* args) const {
    return *reinterpret_cast<T*>(static_cast<char*>(args) + offset);
  }

  // The tensors that the member holds; none for an attribute, or for `kOptionalTensors`.
  std::span<Tensor> Tensors(void* args) const {
    if (type == FieldType::kTensorList) return In<std::vector<Tensor>>(args);
    if (type != FieldType::kTensor) return {};
    if (!optional) return {&In<Tensor>(args), 1};
    auto& tensor = In<std::optional<Tensor>>(args);
    return tensor ? std::span<Tensor>(&*tensor, 1) : std::span<Tensor>();
  }
};

// A parameter that is left out, or is None, leaves its field as constructed.
struct Parameter {
  std::string_view name;
  const Field* field;
  bool may_be_omitted;
  bool may_be_none;
};

struct Overload {
  // As Python writes it: "input, weight, bias=None, out".
  std::string_view signature;
  std::span<const Parameter> parameters;
  // Null unless it has an argument struct of its own, as those of generated operators have.
  const Schema* schema = nullptr;
};

struct Schema {
  // Its position in `Schemas()`.
  std::size_t id;
  std::string_view name;
  std::string_view class_name;
  std::string_view doc;
  // The first tensor among them decides the device.
  std::span<const Field> fields;
  // Those with the fewest tensors first.
  std::span<const Overload> overloads;

  // The argument struct. Its alignment is at most that of `std::max_align_t`.
  std::size_t args_size;
  void (*construct)(const Schema& schema, void* args);
  void (*destroy)(void* args);

  void (*check)(const void* args);
  // Checks the indices held in CPU tensors. May be null.
  void (*check_indices)(const void* args);

  // Null for a native operator. ATen checks the others, which have no `check` and no `id`.
  const AtenOverload* aten = nullptr;
};

INFINI_EXPORT std::span<const Schema> Schemas();

}  // namespace infini::ops::detail
