#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "infini/export.h"

namespace infini::rt {

enum class DataType : std::int8_t {
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kBool,
};

// In bytes; 0 for a value outside the enum.
constexpr std::size_t ElementSize(DataType dtype) {
  switch (dtype) {
    case DataType::kInt8:
    case DataType::kUInt8:
    case DataType::kBool:
      return 1;
    case DataType::kInt16:
    case DataType::kUInt16:
    case DataType::kFloat16:
    case DataType::kBFloat16:
      return 2;
    case DataType::kInt32:
    case DataType::kUInt32:
    case DataType::kFloat32:
      return 4;
    case DataType::kInt64:
    case DataType::kUInt64:
    case DataType::kFloat64:
      return 8;
  }
  return 0;
}

// Names are PyTorch's: "int8", "bfloat16", "bool".
INFINI_EXPORT std::string_view StringFromDataType(DataType dtype);
INFINI_EXPORT DataType DataTypeFromString(std::string_view name);

}  // namespace infini::rt
