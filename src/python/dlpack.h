// The binary interface of DLPack 1.3, as far as it is used here, and its mapping to our types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "runtime/platforms.h"

namespace infini::python::dlpack {

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};
inline constexpr Version kVersion = {1, 3};

// NOLINTNEXTLINE(performance-enum-size): the ABI fixes it.
enum class DeviceType : std::int32_t {
  kUnset = 0,
  kCpu = 1,
  kCuda = 2,
  kCudaHost = 3,
  kRocm = 10,
  kRocmHost = 11,
  kExtension = 12,
  kCudaManaged = 13,
};

struct Device {
  DeviceType type;
  std::int32_t index;
};

enum class TypeCode : std::uint8_t { kInt = 0, kUInt = 1, kFloat = 2, kBFloat = 4, kBool = 6 };

struct DataType {
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;
};

struct Tensor {
  void* data;
  Device device;
  std::int32_t ndim;
  DataType dtype;
  const std::int64_t* shape;
  // In elements. Before 1.2, null meant row-major.
  const std::int64_t* strides;
  std::uint64_t byte_offset;
};

struct LegacyManagedTensor {
  static constexpr const char* kCapsuleName = "dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(LegacyManagedTensor* self);
};

inline constexpr std::uint64_t kReadOnly = 1;
inline constexpr std::uint64_t kIsCopied = 2;

struct ManagedTensor {
  static constexpr const char* kCapsuleName = "dltensor_versioned";

  Version version;
  void* context;
  void (*deleter)(ManagedTensor* self);
  std::uint64_t flags;
  Tensor tensor;
};

// What `__dlpack_c_exchange_api__` holds. Its functions return 0, or set a Python exception.
struct ExchangeTable {
  static constexpr const char* kCapsuleName = "dlpack_exchange_api";

  Version version;
  const ExchangeTable* older;
  void* allocate;
  int (*export_managed)(void* object, ManagedTensor** out);
  void* import_managed;
  // May be null.
  int (*describe)(void* object, Tensor* out);
  int (*current_stream)(DeviceType type, std::int32_t index, void** out);
};

constexpr std::optional<rt::DataType> FromDlpack(DataType dtype) {
  using enum rt::DataType;
  const auto by_width = [&](std::optional<rt::DataType> bits8, std::optional<rt::DataType> bits16,
                            std::optional<rt::DataType> bits32,
                            std::optional<rt::DataType> bits64) -> std::optional<rt::DataType> {
    if (dtype.bits == 32) return bits32;
    if (dtype.bits == 16) return bits16;
    if (dtype.bits == 64) return bits64;
    return dtype.bits == 8 ? bits8 : std::nullopt;
  };
  if (dtype.lanes != 1) return std::nullopt;
  switch (dtype.code) {
    case TypeCode::kInt:
      return by_width(kInt8, kInt16, kInt32, kInt64);
    case TypeCode::kUInt:
      return by_width(kUInt8, kUInt16, kUInt32, kUInt64);
    case TypeCode::kFloat:
      return by_width({}, kFloat16, kFloat32, kFloat64);
    case TypeCode::kBFloat:
      return by_width({}, kBFloat16, {}, {});
    case TypeCode::kBool:
      return by_width(kBool, {}, {}, {});
  }
  return std::nullopt;
}

constexpr DataType ToDlpack(rt::DataType dtype) {
  const auto bits = static_cast<std::uint8_t>(8 * rt::ElementSize(dtype));
  using enum TypeCode;
  for (const TypeCode code : {kInt, kUInt, kFloat, kBFloat}) {
    if (FromDlpack({code, bits, 1}) == dtype) return {code, bits, 1};
  }
  return {kBool, bits, 1};
}

// Empty where DLPack does not say whose device it is.
inline std::optional<rt::Device> FromDlpack(Device device) {
  switch (device.type) {
    case DeviceType::kCpu:
    case DeviceType::kCudaHost:
    case DeviceType::kRocmHost:
      return rt::Device();
    case DeviceType::kCuda:
    case DeviceType::kCudaManaged:
    case DeviceType::kRocm:
      return rt::Device(rt::Device::TypeFromString("cuda"), device.index);
    case DeviceType::kUnset:
    case DeviceType::kExtension:
      break;
  }
  return std::nullopt;
}

// As each platform's PyTorch reports it.
constexpr Device ToDlpack(rt::Device device) {
  if (device.type() == rt::Device::Type::kCpu) return {DeviceType::kCpu, 0};
  if (device.type() == rt::Device::Type::kHygon) return {DeviceType::kRocm, device.index()};
  const bool is_cuda = rt::kPlatforms[static_cast<std::size_t>(device.type())].torch == "cuda";
  return {is_cuda ? DeviceType::kCuda : DeviceType::kExtension, device.index()};
}

}  // namespace infini::python::dlpack
