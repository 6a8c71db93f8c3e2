#include "infini/rt/device.h"

#include <vector>

#include "runtime/fail.h"
#include "runtime/platforms.h"
#include "runtime/registry.h"

namespace infini::rt {
namespace {

// Several platforms call themselves "cuda". One with a device wins, then one that is installed.
Device::Type ResolveCuda() {
  std::vector<Device::Type> installed;
  for (std::size_t i = 0; i < kPlatformCount; ++i) {
    if (kPlatforms[i].torch == "cuda" && IsInstalled(kPlatforms[i].platform)) {
      installed.push_back(static_cast<Device::Type>(i));
    }
  }
  for (const Device::Type type : installed) {
    if (HasDevice(type)) return type;
  }
  return installed.empty() ? Device::Type::kNvidia : installed.front();
}

}  // namespace

Device::Type Device::TypeFromString(std::string_view name) {
  if (name == "cuda") {
    static const Type cuda = ResolveCuda();
    return cuda;
  }
  for (std::size_t i = 0; i < kPlatformCount; ++i) {
    if (name == kPlatforms[i].platform || name == kPlatforms[i].torch) return static_cast<Type>(i);
  }
  FailValue(
      "device must be a platform (cpu, nvidia, cambricon, ascend, metax, moore, iluvatar, hygon) "
      "or a PyTorch device type (cuda, mlu, npu, musa), but is '",
      name, "'");
}

std::string_view Device::StringFromType(Type type) {
  const auto index = static_cast<std::size_t>(type);
  return index < kPlatformCount ? kPlatforms[index].platform : "unknown";
}

std::string Device::ToString() const { return Concat(type_, ":", index_); }

}  // namespace infini::rt
