#include "backends/torch/installation.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <fstream>
#include <string>

#include "runtime/aten_backend.h"
#include "runtime/fail.h"

namespace infini::aten {
namespace {

namespace fs = std::filesystem;

// Empty if PyTorch is not loaded.
fs::path LoadedFolder() {
  void* library = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  const link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return fs::path(map->l_name).parent_path().parent_path().lexically_normal();
}

// Empty if the folder holds neither PyTorch's Python package nor its C++ distribution.
std::string VersionIn(const fs::path& folder) {
  std::string line;
  for (std::ifstream module(folder / "version.py"); std::getline(module, line);) {
    if (!line.starts_with("__version__")) continue;
    const std::size_t start = line.find_first_of("'\"") + 1;
    return line.substr(start, line.find_first_of("'\"", start) - start);
  }
  std::string version;
  std::ifstream(folder / "build-version") >> version;
  return version;
}

template <typename... Parts>
[[noreturn]] void FailMismatch(const Parts&... parts) {
  Fail(Error::Kind::kRuntime, "it was built for PyTorch ", BuiltVersion(), ", but ", parts...);
}

// GNU OpenMP in a forked child waits for ever for the parent's threads. So they are ended before a
// fork, and each side starts its own when it next needs them.
void EndThreadsBeforeForks(void* torch) {
  static auto* pause = reinterpret_cast<int (*)(int)>(dlsym(torch, "omp_pause_resource_all"));
  constexpr int kSoftPause = 1;
  if (pause != nullptr) pthread_atfork([] { pause(kSoftPause); }, nullptr, nullptr);
}

}  // namespace

std::string_view BuiltVersion() { return INFINI_TORCH_VERSION; }

fs::path FindMatchingTorch() {
  fs::path folder = LoadedFolder();
  if (folder.empty()) folder = rt::HostTorchFolder().value_or(INFINI_TORCH_FOLDER);
  if (folder.empty()) FailMismatch("this Python has no PyTorch");
  const std::string version = VersionIn(folder);
  if (version.empty()) FailMismatch("there is no PyTorch in ", folder.string());
  if (version != BuiltVersion()) FailMismatch(folder.string(), " is ", version);
  return folder;
}

void LoadTorch() {
  const fs::path libraries = FindMatchingTorch() / "lib";
  // As `import torch` does, which may follow. A failure that matters recurs below.
  dlopen((libraries / "libtorch_global_deps.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  // The whole of it: ATen looks for its accelerator's library once, and remembers not finding it.
  void* torch = dlopen((libraries / "libtorch.so").c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (torch == nullptr) Fail(Error::Kind::kRuntime, dlerror());
  EndThreadsBeforeForks(torch);
}

}  // namespace infini::aten
