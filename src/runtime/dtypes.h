// Families of dtypes, and the C++ type of each.
#pragma once

#include <cstdint>
#include <type_traits>

#include "infini/rt/data_type.h"
#include "runtime/half.h"

namespace infini::rt {

// The three that models use; "float" in the docs.
constexpr bool IsFloat(DataType dtype) {
  return dtype == DataType::kFloat32 || dtype == DataType::kFloat16 || dtype == DataType::kBFloat16;
}

constexpr bool IsInteger(DataType dtype) { return dtype <= DataType::kUInt64; }

// Calls `visit(T{})` with the C++ type of a float dtype.
template <typename Visitor>
decltype(auto) VisitFloat(DataType dtype, Visitor&& visit) {
  if (dtype == DataType::kFloat16) return visit(Float16{});
  if (dtype == DataType::kBFloat16) return visit(BFloat16{});
  return visit(float{});
}

// Calls `visit(T{})` with the C++ type of any dtype.
template <typename Visitor>
decltype(auto) VisitDataType(DataType dtype, Visitor&& visit) {
  switch (dtype) {
    case DataType::kInt8:
      return visit(std::int8_t{});
    case DataType::kInt16:
      return visit(std::int16_t{});
    case DataType::kInt32:
      return visit(std::int32_t{});
    case DataType::kInt64:
      return visit(std::int64_t{});
    case DataType::kUInt8:
      return visit(std::uint8_t{});
    case DataType::kUInt16:
      return visit(std::uint16_t{});
    case DataType::kUInt32:
      return visit(std::uint32_t{});
    case DataType::kUInt64:
      return visit(std::uint64_t{});
    case DataType::kFloat64:
      return visit(double{});
    case DataType::kBool:
      return visit(bool{});
    default:
      return VisitFloat(dtype, visit);
  }
}

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace infini::rt
