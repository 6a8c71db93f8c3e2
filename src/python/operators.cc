// The built-in functions from which `infini.ops` is assembled: three for each schema.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>
#include <string>

#include "infini/ops/operator.h"
#include "ops/aten_operators.h"
#include "python/bindings.h"
#include "python/operator_call.h"
#include "python/values.h"

namespace infini::python {
namespace {

using ops::detail::Mode;
using ops::detail::Overload;
using ops::detail::Schema;

// Python keeps pointers into these for as long as it runs.
struct Function {
  const Schema* schema;
  Mode mode;
  std::string name;
  std::string doc;
  PyMethodDef definition;
};

// A function's `self` is a module whose state points to its `Function`. With any other kind of
// `self` it would print, and pickle, as a method.
PyModuleDef self_definition = {PyModuleDef_HEAD_INIT,
                               "infini.ops",
                               nullptr,
                               sizeof(Function*),
                               nullptr,
                               nullptr,
                               nullptr,
                               nullptr,
                               nullptr};

const Function*& FunctionOf(PyObject* self) {
  return *static_cast<const Function**>(PyModule_GetState(self));
}

PyObject* Enter(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  const Function& function = *FunctionOf(self);
  return CallOperator(*function.schema, {values, static_cast<std::size_t>(count), keywords},
                      function.mode);
}

std::string DocOf(const Schema& schema) {
  std::string doc;
  for (const Overload& overload : schema.overloads) {
    doc += Concat(schema.name, "(", overload.signature,
                  ", *, stream=None, implementation_index=None) -> None\n");
  }
  return Concat(doc, "\n", schema.doc);
}

nb::object MakeFunction(const Schema& schema, Mode mode) {
  static auto* functions = new std::deque<Function>;
  const bool of_plan = mode != Mode::kCall;
  Function& function =
      functions->emplace_back(Function{&schema,
                                       mode,
                                       std::string(of_plan ? schema.class_name : schema.name),
                                       of_plan ? "" : DocOf(schema),
                                       {}});
  using AnyFunction = void (*)();
  const auto entry = reinterpret_cast<AnyFunction>(Enter);
  function.definition = {function.name.c_str(), reinterpret_cast<PyCFunction>(entry),
                         METH_FASTCALL | METH_KEYWORDS, function.doc.c_str()};
  const nb::object self = Checked(PyModule_Create(&self_definition));
  FunctionOf(self.ptr()) = &function;
  const nb::str module_name(self_definition.m_name);
  return Checked(PyCFunction_NewEx(&function.definition, self.ptr(), module_name.ptr()));
}

// The function, then the two halves of its plan class: checking and running.
nb::tuple BindSchema(const Schema& schema) {
  for (const Overload& overload : schema.overloads) {
    if (overload.parameters.size() > kMostParameters) {
      FailValue(schema.name, " must have at most ", kMostParameters, " parameters");
    }
  }
  return nb::make_tuple(MakeFunction(schema, Mode::kCall), MakeFunction(schema, Mode::kPlan),
                        MakeFunction(schema, Mode::kPlannedCall));
}

std::vector<std::size_t> ActiveSlots(std::string_view name, nb::handle device) {
  rt::Device::Type type{};
  try {
    type = ParseDevice(device).type();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kInvalidValue) throw;
    return {};
  }
  const bool is_native = std::ranges::count(ops::detail::Schemas(), name, &Schema::name) != 0;
  return is_native ? ops::detail::ActiveSlots(name, type)
                   : ops::detail::ActiveAtenSlots(name, type);
}

nb::dict AtenNames() {
  nb::dict names;
  for (const ops::detail::AtenOperator& entry : ops::detail::AtenOperators()) {
    for (const char* name : {entry.name, entry.class_name}) names[name] = entry.name;
  }
  return names;
}

}  // namespace

void BindOperators(nb::module_& module) {
  nb::list operators;
  for (const Schema& schema : ops::detail::Schemas()) operators.append(BindSchema(schema));
  module.attr("operators") = operators;
  module.def("aten_names", AtenNames);
  module.def("aten_operator",
             [](std::string_view name) { return BindSchema(ops::detail::AtenSchemaNamed(name)); });
  module.def("active_slots", ActiveSlots, nb::arg("name"), nb::arg("device").none());
}

}  // namespace infini::python
