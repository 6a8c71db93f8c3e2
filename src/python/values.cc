#include "python/values.h"

#include <limits>
#include <optional>

#include "python/tensor_types.h"
#include "runtime/environment.h"
#include "runtime/fail.h"

namespace infini::python {
namespace {

constexpr int kLargestDeviceIndex = std::numeric_limits<int>::max();

// As a Python `int`.
nb::object WholeNumber(nb::handle object, std::string_view name) {
  const NumberKind kind = NumberKindOf(object);
  if (kind == NumberKind::kFlag) return nb::int_(PyObject_IsTrue(object.ptr()));
  if (kind != NumberKind::kInteger) {
    FailType(name, " must be an integer, but is ", TypeNameOf(object));
  }
  return Checked(PyNumber_Index(object.ptr()));
}

std::optional<std::int64_t> AsSigned(nb::handle integer) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

std::optional<std::uint64_t> AsUnsigned(nb::handle integer) {
  const std::uint64_t value = PyLong_AsUnsignedLongLong(integer.ptr());
  if (PyErr_Occurred() == nullptr) return value;
  PyErr_Clear();
  return std::nullopt;
}

// Python refuses to print very long integers.
std::string Digits(nb::handle integer) {
  const auto bits = nb::cast<std::size_t>(integer.attr("bit_length")());
  return bits <= 128 ? StrOf(integer) : Concat("an integer of ", bits, " bits");
}

rt::Device ParseDeviceString(std::string_view text) {
  const std::size_t colon = text.find(':');
  const rt::Device::Type type = rt::Device::TypeFromString(text.substr(0, colon));
  if (colon == std::string_view::npos) return type;
  const int index = ParseNumber<int>(text.substr(colon + 1)).value_or(-1);
  if (index < 0) FailValue("device must have an index of 0 or more, but is '", text, "'");
  return {type, index};
}

}  // namespace

NumberKind NumberKindOf(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyBool_Check(raw)) return NumberKind::kFlag;
  if (PyLong_Check(raw)) return NumberKind::kInteger;
  if (PyFloat_Check(raw)) return NumberKind::kReal;
  if (PyNumber_Check(raw) == 0) return NumberKind::kNone;
  if (std::string_view(Py_TYPE(raw)->tp_name) == "numpy.bool") return NumberKind::kFlag;
  if (PyIndex_Check(raw) != 0) return IsTensor(object) ? NumberKind::kNone : NumberKind::kInteger;
  // Not initialised in place: an import lets other threads run, which would deadlock on the guard.
  static nb::handle real;
  if (!real.is_valid()) real = nb::getattr(nb::module_::import_("numbers"), "Real").release();
  return nb::isinstance(object, real) ? NumberKind::kReal : NumberKind::kNone;
}

std::int64_t ParseInteger(nb::handle object, std::string_view name, std::int64_t lowest,
                          std::int64_t highest) {
  const nb::object integer = WholeNumber(object, name);
  const std::optional<std::int64_t> value = AsSigned(integer);
  if (!value || *value < lowest || *value > highest) {
    FailValue(name, " must be from ", lowest, " to ", highest, ", but is ", Digits(integer));
  }
  return *value;
}

std::int64_t ParseInteger(nb::handle object, std::string_view name) {
  using Limits = std::numeric_limits<std::int64_t>;
  return ParseInteger(object, name, Limits::min(), Limits::max());
}

double ParseReal(nb::handle object, std::string_view name) {
  if (NumberKindOf(object) == NumberKind::kNone) {
    FailType(name, " must be a number, but is ", TypeNameOf(object));
  }
  const double value = PyFloat_AsDouble(object.ptr());
  if (value != -1.0 || PyErr_Occurred() == nullptr) return value;
  if (PyErr_ExceptionMatches(PyExc_OverflowError) == 0) throw nb::python_error();
  PyErr_Clear();
  FailValue(name, " must fit in a float64, but is too large");
}

ops::Scalar ParseScalar(nb::handle object, std::string_view name) {
  if (!IsWhole(NumberKindOf(object))) return ParseReal(object, name);
  const nb::object integer = WholeNumber(object, name);
  if (const auto value = AsSigned(integer)) return *value;
  if (const auto value = AsUnsigned(integer)) return *value;
  FailValue(name, " must be a float, or an integer from -2^63 to 2^64 - 1, but is ",
            Digits(integer));
}

void* ParsePointer(nb::handle object, std::string_view name) {
  const nb::object integer = WholeNumber(object, name);
  const std::optional<std::uint64_t> address = AsUnsigned(integer);
  if (!address) FailValue(name, " must be from 0 to 2^64 - 1, but is ", Digits(integer));
  return reinterpret_cast<void*>(*address);  // NOLINT(performance-no-int-to-ptr)
}

rt::Device ParseDevice(nb::handle object) {
  if (PyUnicode_Check(object.ptr())) return ParseDeviceString(Utf8Of(object));
  const nb::object type = nb::getattr(object, "type", nb::none());
  if (!PyUnicode_Check(type.ptr())) {
    FailType("device must be a string or a device object, but is ", TypeNameOf(object));
  }
  const nb::object index = nb::getattr(object, "index", nb::none());
  const std::int64_t number =
      index.is_none() ? 0 : ParseInteger(index, "device.index", 0, kLargestDeviceIndex);
  return {rt::Device::TypeFromString(Utf8Of(type)), static_cast<int>(number)};
}

rt::DataType ParseDataType(nb::handle object, std::string_view name) {
  const std::string text = object.is_type() ? StrOf(object.attr("__name__")) : StrOf(object);
  try {
    return rt::DataTypeFromString(std::string_view(text).substr(text.rfind('.') + 1));
  } catch (const Error& error) {
    if (name == "dtype") throw;
    FailType(name, ": ", error.what());
  }
}

}  // namespace infini::python
