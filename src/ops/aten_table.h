// The operators generated from ATen's schemas, as the ATen backend hands them to the core.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "infini/ops/aten_class.h"
#include "ops/schema.h"
#include "runtime/backend.h"

namespace infini::ops::detail {

enum class AtenRole : std::uint8_t {
  kRead,
  // Read and written.
  kUpdated,
  // An in-place schema modifies a copy of it, which is the output.
  kCopied,
  kOutput,
};

struct AtenParameter {
  const char* name;
  FieldType type;
  bool optional;
  AtenRole role;
  // Among the arguments of the ATen schema.
  std::uint8_t position;
};

struct AtenOverload {
  // "topk.values".
  const char* schema;
  // The schema that takes the same inputs and allocates the outputs. May be empty.
  const char* functional;
  std::span<const AtenParameter> parameters;
};

struct AtenOperator {
  const char* name;
  const char* class_name;
  std::span<const AtenOverload> overloads;
};

// The start of an argument struct. The members follow it, at the offsets that `fields` gives.
struct AtenArgs {
  static constexpr std::string_view kName = "generated";

  const AtenOverload* overload;
  // One for each parameter.
  std::span<const Field> fields;
  // To check what can be checked without a tensor's contents, and write nothing.
  bool is_plan = false;
};

// The backend exports one, named `infini_aten_table`.
struct AtenTable {
  // Sorted by name.
  std::span<const AtenOperator> operators;
  rt::Kernel kernel;
};

// Calls `visit` with the `std::type_identity` of the field's member.
template <typename Visit>
void VisitMemberType(const Field& field, const Visit& visit) {
  const auto plain_or_optional = [&]<typename T>(std::type_identity<T> plain) {
    field.optional ? visit(std::type_identity<std::optional<T>>()) : visit(plain);
  };
  switch (field.type) {
    case FieldType::kTensor:
      return plain_or_optional(std::type_identity<Tensor>());
    case FieldType::kTensorList:
      return visit(std::type_identity<std::vector<Tensor>>());
    case FieldType::kOptionalTensors:
      return visit(std::type_identity<std::vector<std::optional<Tensor>>>());
    case FieldType::kInteger:
      return plain_or_optional(std::type_identity<std::int64_t>());
    case FieldType::kIntegers:
      return plain_or_optional(std::type_identity<std::vector<std::int64_t>>());
    case FieldType::kReal:
      return plain_or_optional(std::type_identity<double>());
    case FieldType::kReals:
      return plain_or_optional(std::type_identity<std::vector<double>>());
    // Only native operators have the first.
    case FieldType::kScalar:
    case FieldType::kNumber:
      return plain_or_optional(std::type_identity<Number>());
    case FieldType::kFlag:
      return plain_or_optional(std::type_identity<bool>());
    case FieldType::kFlags:
      return plain_or_optional(std::type_identity<std::vector<bool>>());
    case FieldType::kText:
      return plain_or_optional(std::type_identity<std::string>());
    case FieldType::kDataType:
      return plain_or_optional(std::type_identity<DataType>());
  }
}

}  // namespace infini::ops::detail
