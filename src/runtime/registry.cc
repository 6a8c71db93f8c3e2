#include "runtime/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <map>

#include "runtime/fail.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/platforms.h"

namespace infini::rt {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFilePrefix = "libinfini-backend-";

fs::path LocateBackendFolder() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&LocateBackendFolder), &info);
  return fs::absolute(info.dli_fname).parent_path() / "infini";
}

// Found at load time: a relative library path means something else after a `chdir`.
const fs::path& BackendFolder() {
  static const auto* folder = new fs::path(LocateBackendFolder());
  return *folder;
}
[[gnu::constructor]] void LocateBackendFolderAtLoad() { BackendFolder(); }

std::string FileOf(std::string_view name) { return Concat(kFilePrefix, name, ".so"); }

// Never destroyed: other threads may still be in a call while the process exits.
struct Entry {
  Backend backend;
  BackendStatus status;
};

void Load(std::string_view name, Entry& entry) {
  entry.status.installed = IsInstalled(name);
  if (!entry.status.installed) {
    entry.status.error = "not built in";
    return;
  }
  try {
    entry.status.library = LoadBackendLibrary(FileOf(name), entry.backend);
    entry.status.backend = &entry.backend;
  } catch (const std::exception& error) {
    entry.status.error = error.what();
  }
}

std::vector<std::string_view> InstalledPlatforms() {
  std::vector<std::string_view> names;
  for (const PlatformNames& each : kPlatforms) {
    if (IsInstalled(each.platform)) names.push_back(each.platform);
  }
  return names;
}

const Backend& LoadPlatformBackend(Device::Type type) {
  const BackendStatus& status = TryLoadBackend(Device::StringFromType(type));
  if (!status.installed) {
    FailValue("device ", type,
              " is not built in; this installation has: ", Join(InstalledPlatforms()));
  }
  if (status.backend == nullptr) {
    Fail(Error::Kind::kRuntime, "the ", type, " backend could not be loaded: ", status.error);
  }
  return *status.backend;
}

}  // namespace

void* LoadBackendLibrary(const std::string& file, Backend& backend) {
  void* library = dlopen((BackendFolder() / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail(Error::Kind::kRuntime, dlerror());
  const auto* entry = static_cast<const BackendEntry*>(dlsym(library, "infini_backend"));
  if (entry == nullptr) Fail(Error::Kind::kRuntime, file, " has no infini_backend entry point");
  if (std::string_view(entry->version) != INFINI_VERSION) {
    Fail(Error::Kind::kRuntime, file, " is of version ", entry->version, ", but the runtime is ",
         INFINI_VERSION);
  }
  entry->initialize(backend);
  return library;
}

bool HasBackendLibrary(const std::string& file) {
  std::error_code unreadable;
  return fs::exists(BackendFolder() / file, unreadable);
}

bool IsInstalled(std::string_view name) { return HasBackendLibrary(FileOf(name)); }

std::vector<std::string> InstalledBackends() {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const fs::directory_entry& file : fs::directory_iterator(BackendFolder(), unreadable)) {
    const std::string stem = file.path().stem();
    if (stem.starts_with(kFilePrefix)) names.push_back(stem.substr(kFilePrefix.size()));
  }
  std::sort(names.begin(), names.end());
  return names;
}

const BackendStatus& TryLoadBackend(std::string_view name) {
  static auto* entries = new std::map<std::string, Entry>;
  const std::scoped_lock lock(ForkSafeMutex<Entry>());
  const auto [entry, is_new] = entries->try_emplace(std::string(name));
  if (is_new) Load(name, entry->second);
  return entry->second.status;
}

const Backend& PlatformBackend(Device::Type type) {
  static std::array<std::atomic<const Backend*>, kPlatformCount> loaded{};
  const auto index = static_cast<std::size_t>(type);
  if (index >= kPlatformCount) FailValue("device type ", static_cast<int>(type), " is unknown");
  const Backend* backend = loaded[index].load(std::memory_order_acquire);
  if (backend == nullptr) {
    backend = &LoadPlatformBackend(type);
    loaded[index].store(backend, std::memory_order_release);
  }
  return *backend;
}

bool HasDevice(Device::Type type) {
  try {
    return PlatformRuntime(type).DeviceCount() > 0;
  } catch (const Error&) {
    return false;
  }
}

Capabilities GetCapabilities(Device device) {
  return PlatformRuntime(device.type()).GetCapabilities(device.index());
}

}  // namespace infini::rt
