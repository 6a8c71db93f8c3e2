#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "infini/export.h"

namespace infini::rt {

class INFINI_EXPORT Device {
 public:
  enum class Type : std::int8_t {
    kCpu,
    kNvidia,
    kCambricon,
    kAscend,
    kMetax,
    kMoore,
    kIluvatar,
    kHygon,
    kThead,
    kMars,
    kCount,
  };

  constexpr Device() = default;
  constexpr Device(Type type, int index = 0) : type_(type), index_(index) {}

  // Takes a platform ("ascend") or a PyTorch device type ("npu"). "cuda" is whichever CUDA-like
  // platform is installed.
  static Type TypeFromString(std::string_view name);
  static std::string_view StringFromType(Type type);

  constexpr Type type() const { return type_; }
  constexpr int index() const { return index_; }

  // For example "cpu:0".
  std::string ToString() const;

  constexpr bool operator==(const Device& other) const {
    return type_ == other.type_ && index_ == other.index_;
  }
  constexpr bool operator!=(const Device& other) const { return !(*this == other); }

 private:
  Type type_ = Type::kCpu;
  int index_ = 0;
};

}  // namespace infini::rt
