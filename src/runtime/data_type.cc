#include "infini/rt/data_type.h"

#include <algorithm>
#include <array>

#include "runtime/fail.h"

namespace infini::rt {
namespace {

constexpr std::array<std::string_view, 13> kNames = {
    "int8",   "int16",   "int32",    "int64",   "uint8",   "uint16", "uint32",
    "uint64", "float16", "bfloat16", "float32", "float64", "bool"};

}  // namespace

std::string_view StringFromDataType(DataType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "unknown";
}

DataType DataTypeFromString(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) FailType("dtype must be one of ", Join(kNames), ", but is ", name);
  return static_cast<DataType>(found - kNames.begin());
}

}  // namespace infini::rt
