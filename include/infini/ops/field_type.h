// How a call is described to the library. Not for callers.
#pragma once

#include <cstdint>

namespace infini::ops::detail {

// The C++ type of a member of an argument struct.
enum class FieldType : std::uint8_t {
  kTensor,           // Tensor
  kTensorList,       // std::vector<Tensor>
  kOptionalTensors,  // std::vector<std::optional<Tensor>>
  kInteger,          // std::int64_t
  kIntegers,         // std::vector<std::int64_t>
  kReal,             // double
  kReals,            // std::vector<double>
  kScalar,           // Scalar
  kNumber,           // Number
  kFlag,             // bool
  kFlags,            // std::vector<bool>
  kText,             // std::string
  kDataType,         // DataType
};

enum class Mode : std::uint8_t {
  // Runs, and is traced.
  kCall,
  // Checks shapes, dtypes and the slot, and reads no tensor's contents.
  kPlan,
  // Runs untraced.
  kPlannedCall,
};

}  // namespace infini::ops::detail
