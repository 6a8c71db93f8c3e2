// What the core knows of the optional backend that runs PyTorch's operators in the ATen slot.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "infini/rt/device.h"
#include "runtime/backend.h"

namespace infini::rt {

inline constexpr std::size_t kAtenSlot = 8;

// Null if it is absent or disabled. Loading it does not load PyTorch.
INFINI_EXPORT const Backend* AtenBackend();

// Why `AtenBackend()` is null, and the command that mends that. Empty if it is not null.
INFINI_EXPORT std::string AtenAbsence();

// Something that the backend exports with C linkage; null if `AtenBackend()` is.
INFINI_EXPORT const void* AtenExport(const char* symbol);

// The library that puts PyTorch on a stream of that platform.
INFINI_EXPORT std::string AtenAdapterFile(Device::Type type);

// True of the CPU, which needs none.
INFINI_EXPORT bool HasAtenAdapter(Device::Type type);

inline bool AtenServes(Device::Type type) {
  return AtenBackend() != nullptr && HasAtenAdapter(type);
}

// The `torch` package of the Python that hosts this process: empty if it has none, and unset
// without Python. To be set before the first operator call.
INFINI_EXPORT std::optional<std::string>& HostTorchFolder();

}  // namespace infini::rt
