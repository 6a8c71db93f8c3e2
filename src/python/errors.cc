#include "python/errors.h"

#include <new>

#include "infini/error.h"
#include "python/bindings.h"

namespace infini::python {
namespace {

PyObject* not_a_tensor_error = nullptr;
PyObject* out_of_memory_error = nullptr;

PyObject* ExceptionFor(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kInvalidType:
      return PyExc_TypeError;
    case Error::Kind::kInvalidValue:
      return PyExc_ValueError;
    case Error::Kind::kNotSupported:
      return PyExc_NotImplementedError;
    case Error::Kind::kOutOfMemory:
      return out_of_memory_error;
    case Error::Kind::kRuntime:
      break;
  }
  return PyExc_RuntimeError;
}

// Unlike PyErr_SetString, this survives a message that is not UTF-8.
void Raise(PyObject* type, const char* message) { PyErr_Format(type, "%s", message); }

// Throws on what is not ours.
void Translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    Raise(ExceptionFor(error.kind()), error.what());
  } catch (const NotATensor& error) {
    Raise(not_a_tensor_error, error.what());
  }
}

PyObject* AddException(nb::module_& module, const std::string& name, nb::handle first_base,
                       nb::handle second_base) {
  const nb::tuple bases = nb::make_tuple(first_base, second_base);
  nb::object type =
      Checked(PyErr_NewException(("infini._core." + name).c_str(), bases.ptr(), nullptr));
  module.attr(name.c_str()) = type;
  return type.release().ptr();
}

}  // namespace

void RaiseCurrentException() noexcept {
  try {
    Translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    Raise(out_of_memory_error, "out of host memory");
  } catch (const std::exception& error) {
    Raise(PyExc_RuntimeError, error.what());
  }
}

std::string TypeNameOf(nb::handle object) {
  return object.is_none() ? "None" : Py_TYPE(object.ptr())->tp_name;
}

std::string_view Utf8Of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (characters == nullptr) throw nb::python_error();
  return {characters, static_cast<std::size_t>(size)};
}

std::string StrOf(nb::handle object) { return std::string(Utf8Of(nb::str(object))); }

void BindErrors(nb::module_& module) {
  not_a_tensor_error =
      AddException(module, "NotATensorError", PyExc_TypeError, PyExc_AttributeError);
  out_of_memory_error =
      AddException(module, "OutOfMemoryError", PyExc_MemoryError, PyExc_RuntimeError);
  nb::register_exception_translator(Translate);
}

}  // namespace infini::python
