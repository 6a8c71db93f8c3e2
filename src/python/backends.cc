// The state of each backend, and where the ATen backend finds PyTorch.
#include <nanobind/stl/string.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "infini/error.h"
#include "python/bindings.h"
#include "python/errors.h"
#include "runtime/aten_backend.h"
#include "runtime/numa.h"
#include "runtime/registry.h"

namespace infini::python {
namespace {

using rt::Device;

// A vendor's text need not be UTF-8.
nb::object Decode(std::string_view text) {
  return Checked(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::dict DescribeBackend(const std::string& name) {
  const rt::BackendStatus& status = rt::TryLoadBackend(name);
  std::string error = status.error;
  nb::list devices;
  nb::dict details;
  if (status.backend != nullptr) {
    for (const auto& [key, value] : status.backend->details) details[key.c_str()] = Decode(value);
    try {
      rt::DeviceRuntime* runtime = status.backend->runtime;
      const int count = runtime != nullptr ? runtime->DeviceCount() : 0;
      for (int index = 0; index < count; ++index)
        devices.append(Decode(runtime->DeviceName(index)));
    } catch (const Error& failure) {
      error = failure.what();
    }
  }
  nb::dict description;
  description["name"] = name;
  description["installed"] = status.installed;
  description["loaded"] = status.backend != nullptr;
  description["error"] = error.empty() ? nb::none() : Decode(error);
  description["devices"] = devices;
  description["details"] = details;
  return description;
}

nb::list Backends() {
  std::vector<std::string> names;
  for (int type = 0; type <= static_cast<int>(Device::Type::kHygon); ++type) {
    names.emplace_back(Device::StringFromType(static_cast<Device::Type>(type)));
  }
  for (const std::string& name : rt::InstalledBackends()) {
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  }
  nb::list backends;
  for (const std::string& name : names) backends.append(DescribeBackend(name));
  return backends;
}

nb::dict NumaNodes() {
  nb::dict nodes;
  for (const rt::NumaNode& node : rt::NumaNodes(rt::AllowedCpus())) {
    nb::list cpus;
    for (const int cpu : node.cpus) cpus.append(cpu);
    nodes[nb::int_(node.id)] = cpus;
  }
  return nodes;
}

// Where `import torch` would find it, without importing it; empty if nowhere.
std::string FindTorchFolder() {
  try {
    const nb::object spec = nb::module_::import_("importlib.util").attr("find_spec")("torch");
    const nb::object folder = spec.attr("submodule_search_locations")[0];
    return nb::bytes(nb::module_::import_("os").attr("fsencode")(folder)).c_str();
  } catch (const nb::python_error&) {
    return "";
  }
}

}  // namespace

void BindBackends(nb::module_& module) {
  module.def("backends", Backends, "Loads each backend, and says how that went.");
  module.def("numa_nodes", NumaNodes, "The CPUs that this thread may use, by their nodes.");
  rt::HostTorchFolder() = FindTorchFolder();
  module.def("aten_absence", [] { return Decode(rt::AtenAbsence()); });
}

}  // namespace infini::python
