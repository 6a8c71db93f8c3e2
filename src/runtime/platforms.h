#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "infini/rt/device.h"

namespace infini::rt {

struct PlatformNames {
  std::string_view platform;
  std::string_view torch;
};

inline constexpr auto kPlatformCount = static_cast<std::size_t>(Device::Type::kCount);

// In the order of `Device::Type`.
inline constexpr std::array<PlatformNames, kPlatformCount> kPlatforms = {{
    {"cpu", "cpu"},
    {"nvidia", "cuda"},
    {"cambricon", "mlu"},
    {"ascend", "npu"},
    {"metax", "cuda"},
    {"moore", "musa"},
    {"iluvatar", "cuda"},
    {"hygon", "cuda"},
    {"thead", "cuda"},
    {"mars", "cuda"},
}};

}  // namespace infini::rt
