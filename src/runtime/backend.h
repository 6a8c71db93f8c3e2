// The contract between the core and a backend's shared library.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "infini/export.h"
#include "runtime/device_runtime.h"
#include "runtime/launch.h"

namespace infini::ccl {
class Transport;
}

namespace infini::rt {

// One implementation of one operator. `args` is that operator's argument struct, already checked.
struct Kernel {
  std::string_view operator_name;
  std::size_t slot;
  // Says why it cannot run this valid call, or returns null. May itself be null.
  const char* (*declines)(const void* args, const Launch& launch);
  void (*run)(const void* args, Launch& launch);
};

// All of it lives as long as the process.
struct Backend {
  DeviceRuntime* runtime = nullptr;
  std::vector<Kernel> kernels;
  std::vector<ccl::Transport*> transports;
  // Named facts for `infini doctor`.
  std::vector<std::pair<std::string, std::string>> details;
};

struct BackendEntry {
  // Backends use private C++ types, so each must be of the core's own release.
  const char* version;
  // Throws, with the reason, if the backend cannot work here.
  void (*initialize)(Backend& backend);
};

}  // namespace infini::rt

// Defines the one entry point of a backend.
#define INFINI_BACKEND(initialize)                                                            \
  extern "C" INFINI_EXPORT const ::infini::rt::BackendEntry infini_backend = {INFINI_VERSION, \
                                                                              initialize}
