// Python values as C++ ones. `name` is the argument's, for error messages.
#pragma once

#include <cstdint>
#include <string_view>

#include "infini/ops/types.h"
#include "python/errors.h"

namespace infini::python {

enum class NumberKind : std::uint8_t { kNone, kFlag, kInteger, kReal };

// Python's and NumPy's scalars are numbers; tensors are not.
NumberKind NumberKindOf(nb::handle object);

inline bool IsWhole(NumberKind kind) {
  return kind == NumberKind::kFlag || kind == NumberKind::kInteger;
}

inline bool IsListOrTuple(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// The items of a list or tuple, which later changes to the list leave alone.
inline nb::tuple ItemsOf(nb::handle sequence) {
  return nb::borrow<nb::tuple>(Checked(PySequence_Tuple(sequence.ptr())));
}

std::int64_t ParseInteger(nb::handle object, std::string_view name);
std::int64_t ParseInteger(nb::handle object, std::string_view name, std::int64_t lowest,
                          std::int64_t highest);
double ParseReal(nb::handle object, std::string_view name);
// An integer stays one, from -2^63 to 2^64 - 1.
ops::Scalar ParseScalar(nb::handle object, std::string_view name);
// An address or a vendor's handle, held in an integer.
void* ParsePointer(nb::handle object, std::string_view name);

// "cpu", "cuda:1", "ascend:0", or an object with `type` and `index`, such as a `torch.device`.
rt::Device ParseDevice(nb::handle object);

// "bfloat16", `torch.bfloat16`, `numpy.float32` or a `numpy.dtype`.
rt::DataType ParseDataType(nb::handle object, std::string_view name = "dtype");

}  // namespace infini::python
