// C++ errors as Python exceptions. Functions bound with nanobind get this without asking.
#pragma once

#include <nanobind/nanobind.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace infini::python {

namespace nb = nanobind;

// Both a TypeError and an AttributeError in Python: callers of InfiniOps catch the latter.
class NotATensor : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Sets the Python exception for the C++ one being handled.
void RaiseCurrentException() noexcept;

// An object's type as a message names it: "None", "float", "numpy.ndarray".
std::string TypeNameOf(nb::handle object);

// The contents of a `str`, valid while it lives.
std::string_view Utf8Of(nb::handle text);

// `str(object)`.
std::string StrOf(nb::handle object);

// Takes a new reference from the C API, or throws the exception that came in its place.
inline nb::object Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace infini::python
