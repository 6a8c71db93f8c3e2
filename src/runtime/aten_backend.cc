#include "runtime/aten_backend.h"

#include <dlfcn.h>

#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::rt {
namespace {

const BackendStatus& Status() { return TryLoadBackend("torch"); }

}  // namespace

const Backend* AtenBackend() { return Status().backend; }

std::string AtenAbsence() {
  const BackendStatus& status = Status();
  if (status.backend != nullptr) return "";
  return Concat("the ATen backend is ", status.installed ? "disabled: " : "", status.error,
                ". With PyTorch installed, this command in the source folder builds it: "
                "pip install . -Ccmake.define.WITH_TORCH=ON");
}

const void* AtenExport(const char* symbol) {
  const BackendStatus& status = Status();
  return status.backend != nullptr ? dlsym(status.library, symbol) : nullptr;
}

std::string AtenAdapterFile(Device::Type type) { return Concat("libinfini-torch-", type, ".so"); }

bool HasAtenAdapter(Device::Type type) {
  return type == Device::Type::kCpu || HasBackendLibrary(AtenAdapterFile(type));
}

std::optional<std::string>& HostTorchFolder() {
  static auto* folder = new std::optional<std::string>;
  return *folder;
}

}  // namespace infini::rt
