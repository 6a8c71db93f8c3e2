// One call from Python to any operator, driven by its schema.
#pragma once

#include "ops/dispatch.h"
#include "python/overloads.h"

namespace infini::python {

// Returns None, or null with a Python exception set.
PyObject* CallOperator(const ops::detail::Schema& schema, const CallArguments& arguments,
                       ops::detail::Mode mode);

}  // namespace infini::python
