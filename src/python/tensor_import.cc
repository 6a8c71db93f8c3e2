#include "python/tensor_import.h"

#include <cstdint>
#include <span>

#include "python/tensor.h"
#include "python/tensor_protocols.h"
#include "python/values.h"
#include "runtime/fail.h"
#include "runtime/platforms.h"

namespace infini::python {
namespace {

using Family = TensorType::Family;

[[noreturn]] void FailUnreadable(const nb::python_error& error, nb::handle object,
                                 std::string_view name) {
  const std::string reason = StrOf(error.value());
  const std::string message =
      Concat(name, " must be a dense tensor, but reading this ", TypeNameOf(object),
             " failed: ", reason.substr(0, reason.find('\n')));
  if (error.matches(PyExc_AttributeError)) throw NotATensor(message);
  FailType(message);
}

}  // namespace

TensorImports::~TensorImports() {
  for (PyObject* object : std::span(inline_.data(), inline_count_)) Py_DECREF(object);
}

void TensorImports::Hold(nb::handle object) {
  if (inline_count_ < inline_.size()) {
    inline_[inline_count_++] = object.inc_ref().ptr();
  } else {
    spilled_.push_back(nb::borrow(object));
  }
}

void TensorImports::Read(nb::handle object, const TensorType& type, rt::TensorView& view,
                         Access& access) {
  switch (type.family) {
    case Family::kTorch:
      ReadTorch(object, type.table, view);
      has_torch_tensor_ = true;
      return;
    case Family::kNumpy:
      access = ReadNumpy(object, view);
      return;
    case Family::kOurs: {
      const Tensor& tensor = nb::cast<const Tensor&>(object);
      view = tensor.view;
      access = tensor.access;
      return;
    }
    case Family::kTorchWrapper:
      FailType("it is a ", TypeNameOf(object), ", which overrides __torch_dispatch__; pass the ",
               "plain tensor that holds its values");
    case Family::kOther:
      if (type.table == nullptr && nb::hasattr(object, "data_ptr")) {
        ReadDataPtr(object, view);
      } else {
        Hold(ReadDlpack(object, type.table, view, access));
      }
  }
}

Access TensorImports::Import(nb::handle object, std::string_view name, rt::TensorView& view) {
  const TensorType type = TensorTypeOf(object);
  if (type.family == Family::kOther && !IsTensor(object)) {
    throw NotATensor(Concat(name, " must be a tensor, but is ", TypeNameOf(object)));
  }
  Hold(object);
  Access access = Access::kWritable;
  try {
    Read(object, type, view, access);
  } catch (const Error& error) {
    Fail(error.kind(), name, " cannot be used: ", error.what());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    FailUnreadable(error, object, name);
  }
  if (view.device().type() != rt::Device::Type::kCpu && stream_device_ == rt::Device() &&
      (type.family == Family::kTorch || type.table != nullptr)) {
    stream_owner_ = type;
    stream_device_ = view.device();
  }
  return access;
}

void* TensorImports::CurrentStream() const {
  if (stream_device_ == rt::Device()) return nullptr;
  const dlpack::Device device = dlpack::ToDlpack(stream_device_);
  // PyTorch's table reports the null stream for extension devices.
  if (stream_owner_.table != nullptr &&
      (stream_owner_.family != Family::kTorch || device.type != dlpack::DeviceType::kExtension)) {
    void* stream = nullptr;
    if (stream_owner_.table->current_stream(device.type, device.index, &stream) != 0) {
      throw nb::python_error();
    }
    return stream;
  }
  // On Ascend, asking also drains torch_npu's queue of launches.
  const std::string type(rt::kPlatforms[static_cast<std::size_t>(stream_device_.type())].torch);
  const nb::object stream =
      nb::module_::import_("torch").attr(type.c_str()).attr("current_stream")(device.index);
  return ParsePointer(stream.attr((type + "_stream").c_str()), "the current stream");
}

void TensorImports::PinStorages() {
  static const nb::handle untyped_storage = PyUnicode_InternFromString("untyped_storage");
  const auto pin = [&](nb::handle object) {
    if (TensorTypeOf(object).family == Family::kTorch) Hold(object.attr(untyped_storage)());
  };
  const std::size_t spilled_count = spilled_.size();
  for (PyObject* object : std::span(inline_.data(), inline_count_)) pin(object);
  for (std::size_t i = 0; i < spilled_count; ++i) pin(spilled_[i]);
}

nb::object TensorImports::Keeper() {
  PinStorages();
  nb::list held;
  for (PyObject* object : std::span(inline_.data(), inline_count_)) held.append(nb::handle(object));
  for (const nb::object& object : spilled_) held.append(object);
  return held;
}

void FailReadOnly(std::string_view name) {
  FailValue(name, " is written, so it must be writable, but it is read-only");
}

}  // namespace infini::python
