// Devices, their capabilities and the thread count.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <limits>

#include "infini/rt/threads.h"
#include "python/bindings.h"
#include "python/tensor.h"
#include "python/values.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::python {
namespace {

using nb::literals::operator""_a;
using rt::Capabilities;
using rt::Device;

void BindDevice(nb::module_& module) {
  nb::class_<Device>(module, "Device", nb::is_final(),
                     "A platform and an index: Device('cpu'), Device('cuda:1').")
      .def(
          "__init__",
          [](Device* self, nb::handle device) { new (self) Device(ParseDevice(device)); },
          "device"_a.none())
      .def_prop_ro(
          "type", [](const Device& self) { return Device::StringFromType(self.type()); },
          "The platform, such as 'nvidia'.")
      .def_prop_ro("index", &Device::index)
      .def("__eq__", &Device::operator==, nb::is_operator())
      .def("__hash__", [](const Device& self) { return nb::hash(nb::cast(self.ToString())); })
      .def("__reduce__",
           [](const Device& self) {
             return nb::make_tuple(nb::type<Device>(), nb::make_tuple(self.ToString()));
           })
      .def("__str__", &Device::ToString)
      .def("__repr__", [](const Device& self) { return Concat("Device('", self, "')"); })
      .attr("__module__") = "infini.rt";
}

nb::tuple DataTypeNames(const Capabilities& capabilities) {
  nb::list names;
  for (const rt::DataType dtype : capabilities.dtypes) names.append(rt::StringFromDataType(dtype));
  return ItemsOf(names);
}

nb::str Repr(const Capabilities& self) {
  return nb::str(
             "Capabilities(dtypes={}, kv_block_size={}, graphs={}, lengths_on_host={}, "
             "prefers_float32={}, graphs_reread_lengths={})")
      .format(DataTypeNames(self), self.kv_block_size, self.graphs, self.lengths_on_host,
              self.prefers_float32, self.graphs_reread_lengths);
}

void BindCapabilities(nb::module_& module) {
  nb::class_<Capabilities>(module, "Capabilities", nb::is_final(),
                           "What an engine must know to use a device well without naming it.")
      .def_prop_ro("dtypes", DataTypeNames, "The dtypes that its operators serve.")
      .def_ro("kv_block_size", &Capabilities::kv_block_size,
              "Tokens per block that suit its paged attention.")
      .def_ro("graphs", &Capabilities::graphs, "Whether streams can be captured into graphs.")
      .def_ro("lengths_on_host", &Capabilities::lengths_on_host,
              "Whether attention wants its sequence lengths in CPU tensors.")
      .def_ro("prefers_float32", &Capabilities::prefers_float32,
              "Whether 16-bit activations would only add rounding, and no speed.")
      .def_ro("graphs_reread_lengths", &Capabilities::graphs_reread_lengths,
              "Whether each launch of a graph reads attention's lengths from pinned memory.")
      .def("__repr__", Repr)
      .attr("__module__") = "infini.rt";
}

Capabilities CapabilitiesOf(nb::handle object) {
  const Device device = ParseDevice(object);
  CheckDevice(device);
  return rt::GetCapabilities(device);
}

int DeviceCount(nb::handle platform) {
  const Device::Type type = ParseDevice(platform).type();
  return rt::HasDevice(type) ? rt::PlatformRuntime(type).DeviceCount() : 0;
}

void SetThreadCount(nb::handle count) {
  using Limits = std::numeric_limits<int>;
  rt::set_num_threads(static_cast<int>(ParseInteger(count, "count", Limits::min(), Limits::max())));
}

}  // namespace

void BindRuntime(nb::module_& module) {
  BindDevice(module);
  BindCapabilities(module);
  module.def("capabilities", CapabilitiesOf, "device"_a.none(),
             "What the device can do. Raises, with the reason, if it is absent.");
  module.def("device_count", DeviceCount, "platform"_a.none(),
             "The platform's devices; 0 if it is not built in or cannot be loaded.");
  module.def(
      "synchronize", [](nb::handle device) { Synchronize(ParseDevice(device)); }, "device"_a.none(),
      "Waits for the work on all of the device's streams.");
  module.def("get_num_threads", rt::num_threads,
             "The threads that CPU operators use, the caller's included.");
  module.def("set_num_threads", SetThreadCount, "count"_a.none(),
             "Sets the threads that CPU operators use, from 1 to 1024.");
}

}  // namespace infini::python
