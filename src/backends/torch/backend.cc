// The entry point of the library that does not link PyTorch.
#include <utility>
#include <vector>

#include "backends/torch/deferred.h"
#include "backends/torch/installation.h"
#include "backends/torch/parts.h"
#include "runtime/fail.h"
#include "runtime/platforms.h"
#include "runtime/registry.h"

namespace infini::aten {
namespace {

const rt::Backend* LoadLinkedLibrary() {
  rt::Backend linked;
  try {
    LoadTorch();
    rt::LoadBackendLibrary("libinfini-torch-kernels.so", linked);
  } catch (const Error& error) {
    Fail(Error::Kind::kRuntime, "the ATen backend could not be loaded: ", error.what());
  }
  return new rt::Backend(std::move(linked));
}

std::string ServedPlatforms() {
  std::vector<rt::Device::Type> types;
  for (std::size_t i = 0; i < rt::kPlatformCount; ++i) {
    const auto type = static_cast<rt::Device::Type>(i);
    if (rt::HasAtenAdapter(type)) types.push_back(type);
  }
  return Join(types);
}

void Initialize(rt::Backend& backend) {
  backend.details = {{"version", std::string(BuiltVersion())},
                     {"folder", FindMatchingTorch().string()},
                     {"platforms", ServedPlatforms()}};
  OfferNativeKernels(backend);
}

}  // namespace

const rt::Kernel& LinkedKernel(std::string_view name) {
  static const rt::Backend* linked = LoadLinkedLibrary();
  for (const rt::Kernel& kernel : linked->kernels) {
    if (kernel.operator_name == name) return kernel;
  }
  Fail(Error::Kind::kRuntime, "the ATen backend has no kernel named ", name);
}

}  // namespace infini::aten

INFINI_BACKEND(infini::aten::Initialize);
