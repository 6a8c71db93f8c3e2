// Finds backends, and loads each on first use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "infini/rt/device.h"
#include "runtime/backend.h"

namespace infini::rt {

struct BackendStatus {
  // Both null unless it loaded.
  const Backend* backend = nullptr;
  void* library = nullptr;
  bool installed = false;
  // Why it did not load.
  std::string error;
};

// A platform's backend has the platform's name.
INFINI_EXPORT bool IsInstalled(std::string_view name);
INFINI_EXPORT std::vector<std::string> InstalledBackends();
INFINI_EXPORT const BackendStatus& TryLoadBackend(std::string_view name);

// These two throw, with the reason, if the platform is absent or cannot be loaded.
INFINI_EXPORT const Backend& PlatformBackend(Device::Type type);
inline DeviceRuntime& PlatformRuntime(Device::Type type) { return *PlatformBackend(type).runtime; }

INFINI_EXPORT bool HasDevice(Device::Type type);

// Loads `file` from the backends' folder and runs its entry point. For a backend made of several
// libraries. Returns the handle from `dlopen`.
INFINI_EXPORT void* LoadBackendLibrary(const std::string& file, Backend& backend);
INFINI_EXPORT bool HasBackendLibrary(const std::string& file);

}  // namespace infini::rt
