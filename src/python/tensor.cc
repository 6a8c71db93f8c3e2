// The Python class `infini.rt.Tensor`.
#include "python/tensor.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <limits>

#include "python/bindings.h"
#include "python/gil.h"
#include "python/values.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::python {
namespace {

using nb::literals::operator""_a;
using IntegerPair = std::pair<int, int>;

// NumPy's limit too.
constexpr std::size_t kLargestRank = 64;

template <typename Range>
nb::tuple TupleOf(const Range& values) {
  nb::list items;
  for (const auto value : values) items.append(value);
  return ItemsOf(items);
}

rt::TensorView::Shape ParseShape(nb::handle object) {
  if (!IsListOrTuple(object) && !IsWhole(NumberKindOf(object))) {
    FailType("shape must be an integer, or a list or tuple of them, but is ", TypeNameOf(object));
  }
  const nb::tuple extents = IsListOrTuple(object) ? ItemsOf(object) : nb::make_tuple(object);
  if (extents.size() > kLargestRank) {
    FailValue("shape must have at most ", kLargestRank, " axes, but has ", extents.size());
  }
  rt::TensorView::Shape shape;
  for (const nb::handle extent : extents) {
    shape.push_back(
        ParseInteger(extent, "each extent of shape", 0, std::numeric_limits<std::int64_t>::max()));
  }
  return shape;
}

void ConstructZeros(Tensor* self, nb::handle shape, nb::handle dtype, nb::handle device) {
  Tensor tensor = EmptyTensor(ParseShape(shape), ParseDataType(dtype), ParseDevice(device));
  const rt::TensorView& view = tensor.view;
  if (view.numel() != 0) {
    const ReleasedGil released;
    rt::DeviceRuntime& runtime = rt::PlatformRuntime(view.device().type());
    const rt::DeviceGuard guard(runtime, view.device().index());
    runtime.Set(view.data(), 0, view.numel() * view.element_size());
  }
  Synchronize(view.device());
  new (self) Tensor(std::move(tensor));
}

Tensor Share(nb::handle object) {
  // Sharing its keeper, not the tensor itself, keeps repeated sharing from building a chain.
  if (nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
  Tensor tensor;
  TensorImports imports;
  tensor.access = imports.Import(object, "obj", tensor.view);
  if (tensor.view.data() == nullptr && tensor.view.numel() != 0) {
    FailValue("obj must point to memory, but has shape ", tensor.view.shape(), " and null data");
  }
  tensor.keeper = imports.Keeper();
  return tensor;
}

Tensor To(const Tensor& self, nb::handle device, nb::handle dtype) {
  return CopyTensor(self, dtype.is_none() ? self.view.dtype() : ParseDataType(dtype),
                    ParseDevice(device));
}

nb::object ToNumpy(const Tensor& self) {
  const rt::DataType dtype = self.view.dtype();
  if (dtype == rt::DataType::kBFloat16) {
    FailType("NumPy has no bfloat16; convert first, with .to('cpu', 'float32')");
  }
  const bool on_host = self.view.device().type() == rt::Device::Type::kCpu;
  Tensor host = on_host ? self : CopyTensor(self, dtype, rt::Device());
  return nb::module_::import_("numpy").attr("from_dlpack")(std::move(host));
}

nb::object ToArray(const Tensor& self, nb::handle dtype, std::optional<bool> copy) {
  if (copy == false && self.view.device().type() != rt::Device::Type::kCpu) {
    FailValue("copy must not be False for a tensor on ", self.view.device());
  }
  return nb::module_::import_("numpy").attr("asarray")(ToNumpy(self), dtype, "copy"_a = copy);
}

IntegerPair DlpackDevice(const Tensor& self) {
  const dlpack::Device device = dlpack::ToDlpack(self.view.device());
  return {static_cast<int>(device.type), device.index};
}

nb::object ToDlpack(const Tensor& self, nb::handle stream, std::optional<IntegerPair> max_version,
                    std::optional<IntegerPair> dl_device, std::optional<bool> copy) {
  const bool moves = dl_device && *dl_device != DlpackDevice(self);
  if (moves && (dl_device->first != static_cast<int>(dlpack::DeviceType::kCpu) || copy == false)) {
    throw nb::buffer_error("dl_device must be the tensor's own device or, with a copy, the CPU");
  }
  const bool copies = moves || copy == true;
  const rt::Device device = moves ? rt::Device() : self.view.device();
  const Tensor tensor = copies ? CopyTensor(self, self.view.dtype(), device) : self;
  // The tensor does not know which stream wrote it last. -1 asks for no ordering.
  if (!stream.equal(nb::int_(-1))) Synchronize(device);
  if (!max_version || max_version->first < 1) return ExportLegacyDlpack(tensor);
  return ExportDlpack(tensor, copies ? dlpack::kIsCopied : 0);
}

std::string Repr(const Tensor& self) {
  return Concat("Tensor(", StrOf(TupleOf(self.view.shape())), ", dtype='", self.view.dtype(),
                "', device='", self.view.device(), "')");
}

}  // namespace

void BindTensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::is_final(), nb::is_weak_referenceable(),
                     "Memory on any device, with a shape and a dtype. It starts as zeros.")
      .def("__init__", ConstructZeros, "shape"_a.none(), "dtype"_a.none() = "float32",
           "device"_a.none() = "cpu")
      .def_static("from_dlpack", Share, "obj"_a.none(),
                  "Shares the memory of anything that an operator takes as a tensor.")
      .def("to", To, "device"_a.none(), "dtype"_a = nb::none(),
           "A contiguous copy, even where nothing differs. It is complete on return.")
      .def("numpy", ToNumpy, "A NumPy array: a view of a CPU tensor, a copy of any other.")
      .def_prop_ro("shape", [](const Tensor& self) { return TupleOf(self.view.shape()); })
      .def_prop_ro("dtype",
                   [](const Tensor& self) { return rt::StringFromDataType(self.view.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return self.view.device(); })
      .def(
          "stride", [](const Tensor& self) { return TupleOf(self.view.strides()); },
          "The step along each axis, in elements.")
      .def(
          "data_ptr",
          [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.view.data()); },
          "The address of the first element.")
      .def("__array__", ToArray, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", ToDlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", DlpackDevice)
      .def("__repr__", Repr)
      .attr("__module__") = "infini.rt";
}

}  // namespace infini::python
