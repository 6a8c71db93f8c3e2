#include "runtime/host_reducer.h"

#include "runtime/registry.h"

namespace infini::rt {
namespace {

HostReducer host_reducer = nullptr;

}  // namespace

void SetHostReducer(HostReducer reducer) noexcept { host_reducer = reducer; }

HostReducer GetHostReducer() {
  PlatformBackend(Device::Type::kCpu);
  return host_reducer;
}

}  // namespace infini::rt
