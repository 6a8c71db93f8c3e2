// Our arguments as the dispatcher's.
#pragma once

#include <ATen/core/ivalue.h>

#include "ops/aten_table.h"

namespace infini::aten {

// With `on_meta`, each tensor has its shape and dtype but no memory.
c10::IValue Boxed(const ops::detail::Field& field, const ops::detail::AtenArgs& args, bool on_meta);

// The tensor in a field of that type; null if it was left out.
const rt::TensorView* TensorIn(const ops::detail::Field& field, const ops::detail::AtenArgs& args);

}  // namespace infini::aten
