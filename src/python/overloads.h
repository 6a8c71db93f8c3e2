// Chooses an operator's overload from the types of a call's arguments. Reads no tensor.
#pragma once

#include <array>
#include <cstddef>

#include "ops/schema.h"
#include "python/errors.h"

namespace infini::python {

inline constexpr std::size_t kMostParameters = 64;

// As vectorcall passes them: the positional values, then those that `keywords` names.
struct CallArguments {
  PyObject* const* values;
  std::size_t positional_count;
  // A tuple, or null.
  PyObject* keywords;
};

// The references are borrowed from the call. Null stands for an argument that was left out.
// NOLINTNEXTLINE(*-member-init): `values` is filled as far as it is used.
struct MatchedCall {
  const ops::detail::Overload* overload = nullptr;
  // By parameter.
  std::array<PyObject*, kMostParameters> values;
  PyObject* stream = nullptr;
  PyObject* implementation_index = nullptr;
};

// Throws, saying what is wrong for the nearest overload, if none fits.
void MatchOverload(const ops::detail::Schema& schema, const CallArguments& arguments,
                   MatchedCall& call);

// The number in a tensor of rank 0; any other object as it is.
nb::object Unboxed(nb::handle object);

}  // namespace infini::python
